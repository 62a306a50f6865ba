"""The files and folders that a run writes, and the care that it takes of those that were there before."""

import re
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

from gr_runner.errors import UserError
from gr_runner.storage.record import RECORD_FILE, read_record
from gr_runner.storage.summary import SUMMARY_FILE
from gr_runner.storage.sweep_index import RUN_IDS_FILE, SWEEP_FILE
from gr_runner.tools.files import set_aside, sole_use
from gr_runner.tools.ownership import require_own_folder
from gr_runner.types import Goal, goal_slug

QUERIES_FILE = "queries.parquet"
RESULTS_FILE = "results.json"
LINK_FILE = "dataset.json"
"""In a run on stored episodes: where those episodes lie."""
TRACEBACK_FILE = "traceback.txt"
LOG_FILE = "log.txt"
"""What a job of a sweep would have printed."""
COMMAND_LOG = "command.log"
"""Among the results: what the program of `recognizer=command` wrote besides its answers."""
LOCK_FILE = ".lock"
CONFIG_FILE = "config.yaml"
CURVES_FILE = "curves.json"
EXPORTED_LOG = "events.csv"
"""In a CSV export of episodes with named actions: the table that can be read back as an event log."""
IMPORTS_FOLDER = "imports"
"""Under `output_root`: the datasets that tables of tracks and Minari datasets became."""
SOURCES_FOLDER = "benchmarks/sources"
"""Under `output_root`: the files that were fetched from the repositories of benchmarks."""
CONVERTED_FOLDER = "benchmarks/converted"
"""Under `output_root`: the files that a benchmark's reader wrote for each part."""
ANSWERS_FOLDER = "benchmarks/answers"
"""Under `output_root`: each job's share of a file of answers to a whole benchmark."""
SEARCHES_FOLDER = "searches"
SEARCH_LOCK_FILE = ".search.lock"
REPRODUCTIONS_FOLDER = "reproductions"
SCORES_FOLDER = "scores"
OWN_FOLDER = "own_files"

_FILES = (RECORD_FILE, CONFIG_FILE, CURVES_FILE, LINK_FILE, TRACEBACK_FILE, SUMMARY_FILE)
_RESULT_FIGURES = ("accuracy.png", "belief.png", "calibration.png", "commit.png", "confusion.png")
_DATASET_FIGURES = ("paths.png", "views.png")
_RESULT_FILES = (QUERIES_FILE, "queries.csv", COMMAND_LOG, RESULTS_FILE)
_IN_A_RUN = (*_FILES, "dataset", "figures", "videos", "recognition", OWN_FOLDER, SCORES_FOLDER, "tensorboard")
_IN_A_FLAT_RUN = (*_FILES, *_RESULT_FILES, *_RESULT_FIGURES, *_DATASET_FIGURES, OWN_FOLDER)
_SIGNS_OF_A_RUN = (SUMMARY_FILE, RECORD_FILE)
DATASET_FILES = (
    "manifest.json",
    "episodes.parquet",
    "steps.parquet",
    "observations.parquet",
    "tasks.parquet",
    "preview.csv",
)
_VIDEO = re.compile(r"episode-\d+_(goal-[-\d._e]+|toward-[\w.-]+)\.webm")
"""The names that `RunFolder.video` gives."""
_LONGEST_GOAL_IN_A_FILE_NAME = 100


@dataclass(frozen=True)
class RunFolder:
    path: Path
    flat: bool = False
    """Whether the results and figures lie at the top, as `score` writes them, and not in folders of their own."""

    @classmethod
    def found(cls, path: Path) -> "RunFolder":
        """An existing folder, in whichever of the two layouts it has."""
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

    def video(self, episode: int, goal: Goal) -> Path:
        word = "toward" if isinstance(goal, str) else "goal"
        return self.videos / f"episode-{episode}_{word}-{goal_slug(goal)[:_LONGEST_GOAL_IN_A_FILE_NAME]}.webm"

    def written_files(self) -> dict[Path, str]:
        """The files that the run wrote, each with its folder among MLflow's artifacts. Other files are the user's."""
        files = {self.dataset / name: "dataset" for name in DATASET_FILES}
        files |= {self.figures / name: "figures" for name in (*_DATASET_FIGURES, "visits.png")}
        if (self.results / QUERIES_FILE).is_file():
            files |= {self.results / name: "recognition" for name in _RESULT_FILES}
            files |= {self.figures / name: "figures" for name in _RESULT_FIGURES}
        files |= {path: "videos" for path in sorted(self.videos.glob("*")) if _VIDEO.fullmatch(path.name)}
        files |= {path: path.parent.relative_to(self.path).as_posix() for path in self._copied_inputs()}
        files |= {self.path / name: "" for name in _FILES}
        return {path: folder for path, folder in files.items() if path.is_file() and not path.is_symlink()}

    def _copied_inputs(self) -> list[Path]:
        """The files under `own_files/` that the record lists, unless a name leads out of that folder."""
        names: list[str] = []
        with suppress(UserError):
            record = read_record(self.path)
            imports = list(record["kept_imports"].values())  # Each is a file, or a dataset's folder.
            datasets = [f"{folder}/{name}" for folder in imports for name in DATASET_FILES]
            names = [*record["own_files"], *record["saved_inputs"], *imports, *datasets]
        own, resolved = self.path / OWN_FOLDER, self.path.resolve() / OWN_FOLDER
        return [own / name for name in names if (own / name).resolve().is_relative_to(resolved)]

    def lock(self) -> AbstractContextManager[None]:
        return sole_use(
            self.path / LOCK_FILE, f"Another job is running in {self.path}. Give each its own hydra.run.dir."
        )

    def set_aside(self) -> Path | None:
        """Moves what an earlier run left here into `.earlier/`, and returns the new place."""
        return set_aside(self.path, _IN_A_FLAT_RUN if self.flat else _IN_A_RUN)

    def require_free(self, key: str) -> None:
        """Refuses a folder in which a run would replace the user's own files, or move them aside."""
        if self.flat:  # A folder of scores may hold results without a record.
            require_own_folder(self.path, _IN_A_FLAT_RUN, (*_SIGNS_OF_A_RUN, RESULTS_FILE), key)
        else:
            require_own_folder(self.path, (*_IN_A_RUN, ".hydra"), _SIGNS_OF_A_RUN, key)


def require_free_for_sweep(folder: Path, job_folders: Iterable[Path]) -> None:
    require_own_folder(folder, (SWEEP_FILE, "multirun.yaml", RUN_IDS_FILE), [SWEEP_FILE], "hydra.sweep.dir")
    if not (folder / SWEEP_FILE).is_file():  # An earlier sweep's job may have ended before it wrote a record.
        for job in job_folders:
            require_own_folder(job, (*_IN_A_RUN, ".hydra", LOG_FILE, "job.json"), _SIGNS_OF_A_RUN, "hydra.sweep.dir")


def is_output_root(folder: Path) -> bool:
    """Whether a run has used the folder as its `output_root`."""
    return any((folder / name).is_dir() for name in ("models/.locks", f"{IMPORTS_FOLDER}/.locks", ".running"))


def root_of_run(run: Path, default: Path) -> Path:
    """The output root that holds this run's models, or else `default`. The run may have been moved."""
    candidates = list(run.parents)
    with suppress(UserError):  # A missing or damaged record is reported when the run is opened.
        candidates.append(Path(read_record(run)["config"]["output_root"]))
    return next(filter(is_output_root, candidates), default)
