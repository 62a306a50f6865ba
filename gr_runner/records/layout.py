"""Where things lie in a run folder."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from gr_runner.records.record import RECORD_FILE
from gr_runner.records.summary import SUMMARY_FILE
from gr_runner.tools.files import set_aside, sole_use

QUERIES_FILE = "queries.parquet"
RESULTS_FILE = "results.json"
LINK_FILE = "dataset.json"
TRACEBACK_FILE = "traceback.txt"
LOG_FILE = "log.txt"
"""What a job of a sweep would have said in the terminal."""
LOCK_FILE = ".lock"
CONFIG_FILE = "config.yaml"
CURVES_FILE = "curves.json"
IMPORTS_FOLDER = "imports"
"""Under `output_root`: the datasets that tables of tracks and Minari datasets became."""
SEARCHES_FOLDER = "searches"
SEARCH_LOCK_FILE = ".search.lock"
REPRODUCTIONS_FOLDER = "reproductions"
SCORES_FOLDER = "scores"
OWN_FOLDER = "own_files"

FILES = (RECORD_FILE, CONFIG_FILE, CURVES_FILE, LINK_FILE, TRACEBACK_FILE, SUMMARY_FILE)
FOLDERS = ("dataset", "figures", "videos", "recognition", OWN_FOLDER)

_FIGURES = ("accuracy", "belief", "calibration", "confusion", "paths", "views")
FLAT_FILES = (QUERIES_FILE, "queries.csv", RESULTS_FILE, *(f"{name}.png" for name in _FIGURES))


@dataclass(frozen=True)
class RunFolder:
    path: Path
    flat: bool = False
    """As `score` writes it: with the results and figures at the top, and not in folders of their own."""

    @classmethod
    def found(cls, path: Path) -> "RunFolder":
        return cls(path, flat=(path / QUERIES_FILE).is_file() and not (path / "recognition").is_dir())

    @property
    def dataset(self) -> Path:
        return self.path / "dataset"

    @property
    def results(self) -> Path:
        return self.path if self.flat else self.path / "recognition"

    @property
    def figures(self) -> Path:
        return self.path if self.flat else self.path / "figures"

    @property
    def videos(self) -> Path:
        return self.path / "videos"

    def lock(self) -> AbstractContextManager[None]:
        return sole_use(
            self.path / LOCK_FILE, f"Another job is running in {self.path}. Give each its own hydra.run.dir."
        )

    def set_aside(self) -> Path | None:
        """What an earlier run left here."""
        names = (*FILES, *FLAT_FILES, OWN_FOLDER) if self.flat else (*FILES, *FOLDERS, SCORES_FOLDER, "tensorboard")
        return set_aside(self.path, names)
