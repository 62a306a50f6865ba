"""Finding the folder of a run or a sweep that the user names by its path or by its MLflow run id."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from gr_runner.config.job import RUN_ID
from gr_runner.data.readers.stored_runs import folder_of
from gr_runner.errors import UserError
from gr_runner.report.loading.origin import sweep_title
from gr_runner.storage.sweep_index import RUN_IDS_FILE, SWEEP_FILE, SweepIndex
from gr_runner.storage.tracking.store import Store


def find_run(reference: str, store: Store) -> Path:
    folder = folder_of(reference, store)
    if not folder.is_dir():
        raise UserError(
            f"{reference} is neither a folder nor an MLflow run id. Give a folder such as outputs/runs/NAME."
        )
    return folder


def find_run_or_sweep(reference: str, store: Store) -> tuple[Path, list[str] | None]:
    """Returns the folder, and None unless the sweep had to be downloaded because its folder is gone or was reused.

    A downloaded sweep does not hold its jobs, so the run ids of those that finished are returned with it.
    """
    run_id = None if Path(reference).exists() else RUN_ID.fullmatch(reference)
    if run_id is None:
        return find_run(reference, store), None
    store.check()
    with contextlib.suppress(UserError):
        written = store.directory_of(run_id[1])
        if written is not None and SweepIndex.read(written).mlflow_run_id == run_id[1]:
            return written, None
    folder = find_run(reference, store)
    if not (folder / SWEEP_FILE).is_file():
        return folder, None
    if not (folder / RUN_IDS_FILE).is_file():
        raise UserError(f"The sweep {reference} is no longer in the folder that it wrote. Give its folder instead.")
    return folder, (folder / RUN_IDS_FILE).read_text(encoding="utf-8").split()


def find_results(references: Sequence[str], store: Store) -> tuple[list[Path], str]:
    """The folders that hold these runs and sweeps, and a title that names the sweeps which had to be downloaded."""
    paths, titles = [], []
    for reference in references:
        folder, job_ids = find_run_or_sweep(reference, store)
        if job_ids is None:
            paths.append(folder)
        else:
            paths += [find_run(job_id, store) for job_id in job_ids]
            titles.append(sweep_title(folder))
    return paths, "; ".join(titles)
