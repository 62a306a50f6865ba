"""Refuses a run's or a sweep's folder in which the user's own files would be replaced or moved aside."""

from collections.abc import Iterable
from pathlib import Path

from gr_runner.storage.layout import (
    FILES,
    FLAT_FILES,
    FOLDERS,
    LOG_FILE,
    OWN_FOLDER,
    RESULTS_FILE,
    SCORES_FOLDER,
    RunFolder,
)
from gr_runner.storage.record import RECORD_FILE
from gr_runner.storage.summary import SUMMARY_FILE
from gr_runner.storage.sweep_index import RUN_IDS_FILE, SWEEP_FILE
from gr_runner.tools.ownership import require_own_folder

_OF_A_RUN = (*FILES, *FOLDERS, SCORES_FOLDER, "tensorboard", ".hydra")
_RECORDS = (SUMMARY_FILE, RECORD_FILE)


def require_free_for_run(folder: RunFolder, key: str) -> None:
    if folder.flat:  # A folder of scores may hold results without a record.
        require_own_folder(folder.path, (*FILES, *FLAT_FILES, OWN_FOLDER), (*_RECORDS, RESULTS_FILE), key)
    else:
        require_own_folder(folder.path, _OF_A_RUN, _RECORDS, key)


def require_free_for_sweep(folder: Path, job_folders: Iterable[Path]) -> None:
    require_own_folder(folder, (SWEEP_FILE, "multirun.yaml", RUN_IDS_FILE), [SWEEP_FILE], "hydra.sweep.dir")
    if not (folder / SWEEP_FILE).is_file():  # An earlier sweep's job may have ended before it wrote a record.
        for job_folder in job_folders:
            require_own_folder(job_folder, (*_OF_A_RUN, LOG_FILE, "job.json"), _RECORDS, "hydra.sweep.dir")
