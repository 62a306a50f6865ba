"""The files of a report, and which of those in its folder it may replace."""

from pathlib import Path

from gr_runner.storage.sweep_index import SWEEP_FILE
from gr_runner.tools.files import set_aside
from gr_runner.tools.ownership import WrittenFiles

PAGE_FILE = "report.html"
SWEEP_REPORT_FOLDER = "report"

_TABLES = (
    *("results", "recognition", "recognition_details", "ranking", "people"),
    *("differences", "recognizer_differences", "differences_by_fraction"),
)
_CHARTS = ("lead", "levels", "accuracy", "accuracy_by_steps", "earliness", "intervals", "learning_curves")
REPORT_FILES = (
    *(PAGE_FILE, "metrics.json"),
    *(f"{name}.csv" for name in (*_TABLES, "levels", "runs", "problems")),
    *(f"{name}.tex" for name in (*_TABLES, "interquartile_means", "losses")),
    *(f"{name}.{kind}" for name in _CHARTS for kind in ("pdf", "png")),
)


def report_files(folder: Path) -> WrittenFiles:
    """The report's files in this folder. A sweep's report without a list of digests is first moved to `.earlier/`."""
    files = WrittenFiles(folder, "report", "choose another folder")
    if _is_unlisted_report_of_sweep(files):
        set_aside(folder.resolve().parent, [f"{SWEEP_REPORT_FOLDER}/{name}" for name in REPORT_FILES])
    return files


def require_replaceable_report(sweep_folder: Path) -> None:
    """Raise UserError if the sweep's report would overwrite a user's file. A sweep checks this before its jobs run."""
    files = WrittenFiles(sweep_folder / SWEEP_REPORT_FOLDER, "report", "choose another hydra.sweep.dir")
    if not _is_unlisted_report_of_sweep(files):
        files.require_replaceable(REPORT_FILES)


def _is_unlisted_report_of_sweep(files: WrittenFiles) -> bool:
    """Whether this is a sweep's own report folder, and it has no record that a full report was written there."""
    folder = files.folder.resolve()
    is_of_sweep = folder.name == SWEEP_REPORT_FOLDER and (folder.parent / SWEEP_FILE).is_file()
    return is_of_sweep and PAGE_FILE not in files.listed
