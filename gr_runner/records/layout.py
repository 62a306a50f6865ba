"""Where things lie in a run folder."""

from dataclasses import dataclass
from pathlib import Path

from gr_runner.records.record import RECORD_FILE
from gr_runner.records.summary import SUMMARY_FILE
from gr_runner.tools.files import set_aside

QUERIES_FILE = "queries.parquet"
LINK_FILE = "dataset.json"
CONFIG_FILE = "config.yaml"
CURVES_FILE = "curves.json"
SCORES_FOLDER = "scores"

FILES = (RECORD_FILE, CONFIG_FILE, CURVES_FILE, LINK_FILE, SUMMARY_FILE)
FOLDERS = ("dataset", "figures", "videos", "recognition")

_FIGURES = ("accuracy", "belief", "calibration", "confusion", "paths", "views")
_FLAT_FILES = (QUERIES_FILE, "queries.csv", "results.json", *(f"{name}.png" for name in _FIGURES))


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

    def set_aside(self) -> Path | None:
        """What an earlier run left here."""
        names = (*FILES, *_FLAT_FILES) if self.flat else (*FILES, *FOLDERS, SCORES_FOLDER, "tensorboard")
        return set_aside(self.path, names)
