"""A trial's values and result, stored as `trial.json`. A search that is continued needs only these files."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from gr_runner.errors import UserError
from gr_runner.experiments.tuning.space import Params, as_overrides
from gr_runner.tools.files import read_versioned_json, write_json
from gr_runner.types import Json

FORMAT_VERSION = 1
SEARCH_FILE = "search.json"
TRIAL_FILE = "trial.json"
BEST_FILE = "experiment/tuned_{}.yaml"
"""Within a config folder, by the name of the search's folder."""


@dataclass
class Trial:
    number: int
    values: Params
    """The values of the searched keys. Empty for the trial that runs the defaults."""
    state: Literal["pending", "finished", "pruned", "failed"] = "pending"
    value: float | None = None
    """The objective's metric, averaged over the seeds and the conditions."""
    tie_breaks: list[float] = field(default_factory=list)
    """What ranks trials with the same `value`. Higher is better."""
    stages: list[float] = field(default_factory=list)
    """Optuna's intermediate values: how well the trial's first agent did after each tenth of its training."""
    reason: str | None = None
    """Why it was pruned, or failed."""
    by_condition: list[float] = field(default_factory=list)
    """The metric in each condition, up to any in which the trial failed."""

    @property
    def label(self) -> str:
        """The values as text. Keys are cut to their last part, unless that makes two of them alike."""
        names = [key.rpartition(".")[2] for key in self.values]
        names = names if len(set(names)) == len(names) else list(self.values)
        pairs = zip(names, self.values.values(), strict=True)
        return " ".join(f"{name}={value}" for name, value in pairs) or "defaults"

    @property
    def overrides(self) -> list[str]:
        return as_overrides(self.values)

    def folder(self, search: Path) -> Path:
        return search / str(self.number)

    def write(self, search: Path) -> None:
        self.folder(search).mkdir(exist_ok=True)
        write_json(self.folder(search) / TRIAL_FILE, {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)})

    @classmethod
    def read(cls, search: Path, number: int) -> "Trial":
        path = search / str(number) / TRIAL_FILE
        content: Json = {"by_condition": []} | read_versioned_json(path, FORMAT_VERSION)
        try:
            return cls(**{known.name: content[known.name] for known in dataclasses.fields(cls)})
        except KeyError as error:
            raise UserError(f"{path} lacks {error}. Delete its folder, and that trial is run again.") from None


def read_trials(search: Path) -> list[Trial]:
    names = (path.parent.name for path in search.glob(f"*/{TRIAL_FILE}"))
    return [Trial.read(search, number) for number in sorted(int(name) for name in names if name.isdecimal())]
