"""`gr-runner report`: tables and figures over runs."""

import argparse
from pathlib import Path

from gr_runner.cli.arguments import run_folder, store_of, written_sweep
from gr_runner.errors import UserError
from gr_runner.experiments.resolving import RUN_ID
from gr_runner.storage.sweep_index import RUN_IDS_FILE, SWEEP_FILE
from gr_runner.storage.tracking.store import Store
from gr_runner.tools import console
from gr_runner.tools.files import require_writable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="runs or sweeps, as folders or MLflow run ids; or folders that hold them",
    )
    parser.add_argument("--out", required=True, metavar="DIR")
    for flag, metavar, purpose in (
        ("--pool", "KEY", "average over this key, as strata"),
        ("--metric", "NAME", "show these metrics; the first decides who wins"),
        ("--view", "VIEW", "show the accuracy of these views, such as prefix/50, partial or all"),
        ("--name", "OLD=NEW", "show a key, value, metric or view under this name"),
    ):
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=purpose)
    parser.add_argument("--compare", metavar="KEY", help="the key whose values compete; by default the recognizer")
    parser.add_argument("--title", help="the experiment's name")


def execute(arguments: argparse.Namespace) -> int:
    from gr_runner.report.analysis.findings import ReportOptions
    from gr_runner.report.writing import write_report

    store = store_of(arguments)
    require_writable(out := Path(arguments.out).expanduser(), "--out")
    found = [_folders(reference, store) for reference in arguments.paths]
    paths = [folder for folders, _ in found for folder in folders]
    title = arguments.title or "; ".join(name for _, name in found if name)
    options = ReportOptions(arguments.pool, arguments.metric, arguments.view, arguments.name, arguments.compare, title)
    written = write_report(paths, out, options)
    console.say(f"{written.text}\n\nReport: {out / 'report.html'}")
    return 0


def _folders(reference: str, store: Store) -> tuple[list[Path], str]:
    """A sweep's run id leads to its folder. If that is gone or reused, it leads to its jobs, and gives its name too."""
    from gr_runner.report.loading.origin import sweep_title

    run_id = RUN_ID.fullmatch(reference)
    if run_id is None or Path(reference).exists():
        return [run_folder(reference, store)], ""
    if written := written_sweep(run_id[1], store):
        return [written], ""
    folder = run_folder(reference, store)
    if not (folder / SWEEP_FILE).is_file():
        return [folder], ""
    if not (folder / RUN_IDS_FILE).is_file():
        raise UserError(f"The sweep {reference} is no longer in the folder that it wrote. Give its folder instead.")
    jobs = [run_folder(job, store) for job in (folder / RUN_IDS_FILE).read_text(encoding="utf-8").split()]
    return jobs, sweep_title(folder)
