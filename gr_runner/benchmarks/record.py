"""What a benchmark is made of. A benchmark's file imports these names, and defines `BENCHMARK` and `read`.

Example:
    BENCHMARK = Benchmark(
        title="Walks in our hall",
        protocol="Each walk is cut after 30% and 60% of its steps.",
        parts=[Part("monday", ["monday.csv"], is_tuning=True), Part("tuesday", ["tuesday.csv"])],
    )

    def read(part, folders):
        tracks = setting("data.path", folders.source / f"{part.name}.csv")
        return [Condition([tracks, "observe.modes=[prefix]", "observe.fractions=[0.3,0.6]"])]
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import ConfigDict
from pydantic.dataclasses import dataclass

from gr_runner.config.composing.overrides import quoted

WHOLE, TUNING, TEST, SELECTED = "all", "tuning", "test", "selected"
"""The names of the means over parts. `selected` is the mean over a choice of parts that has no other name."""

Metric = Literal[
    "accuracy",
    "accuracy/partial",
    "hit_rate",
    "spread",
    "near_hit_rate",
    "near_spread",
    "calibration_error",
    "open_set_auroc",
    "human_correlation",
]

_CHECKED = ConfigDict(extra="forbid")


@dataclass(frozen=True, config=_CHECKED)
class Repository:
    """The git repository that holds a benchmark's data, and the full hash of the commit to take them from."""

    url: str
    commit: str


@dataclass(frozen=True, config=_CHECKED)
class Part:
    """A share of a benchmark that has a score of its own, such as a domain, a scene or a person.

    Attributes:
        paths: The files and folders that `read` needs for this part, relative to the repository's root.
        is_tuning: Whether methods may be developed on this part. All other parts are test parts.
    """

    name: str
    paths: Sequence[str] = ()
    is_tuning: bool = False


@dataclass(frozen=True, config=_CHECKED)
class Published:
    """The figures that others have published for one method.

    Attributes:
        citation: The paper, and where the figures were taken from.
        values: For a part's name, or for `all`, `tuning` or `test`, the value of each metric.
        difference: How its protocol differs from the benchmark's, if it does.
    """

    method: str
    citation: str
    values: Mapping[str, Mapping[Metric, float]]
    difference: str = ""


@dataclass(frozen=True, config=_CHECKED)
class Benchmark:
    """The record of a benchmark.

    Attributes:
        protocol: A few sentences on how the views are cut, and on what a method may learn from.
        licence: That of the data.
        repository: None for a benchmark whose data lie beside its file, or are made by `read`.
        metrics: The columns of the scoreboard. The first decides who leads.
        unit: What the independent units are, such as `task`, `scene` or `person`. Intervals are over them.
        level: If set, an episode named `LEVEL/NAME` belongs to that level, and the levels of a condition weigh the
            same however many queries they have. The text says what a level is, such as `level of observation`.
        whole_is_test: Whether `all` is the mean of the test parts alone, as some papers report it.
        recognizers: Those that run if the command names none.
        recognizer_seeds: For a recognizer with randomness of its own, the values of `recognizer.seed` to run it with.
    """

    title: str
    protocol: str
    parts: Sequence[Part]
    citation: str = ""
    licence: str = ""
    repository: Repository | None = None
    metrics: Sequence[Metric] = ("accuracy", "calibration_error")
    unit: str = "episode"
    level: str | None = None
    whole_is_test: bool = False
    recognizers: Sequence[str] = ("all",)
    recognizer_seeds: Mapping[str, Sequence[int]] = field(default_factory=dict)
    published: Sequence[Published] = ()


@dataclass(frozen=True, config=_CHECKED)
class Condition:
    """The episodes and views of one job. A part has one condition or several, which weigh the same in its score.

    Attributes:
        overrides: The job's settings, apart from its recognizer.
        name: Tells the conditions of a part apart.
        unit: Names the independent unit that all the job's episodes belong to, such as a scene or an actor. If it is
            None, each episode's unit is its planning task, or else its subject, or else the episode itself.
        recognizer_overrides: Further settings for the recognizers with these names.
        without: The recognizers that do not run on this condition, even if they fit.
        recognizer_seeds: For the recognizers with these names, replaces the benchmark's `recognizer_seeds`.
    """

    overrides: Sequence[str]
    name: str = ""
    unit: str | None = None
    recognizer_overrides: Mapping[str, Sequence[str]] = field(default_factory=dict)
    without: Sequence[str] = ()
    recognizer_seeds: Mapping[str, Sequence[int]] = field(default_factory=dict)


class Folders(NamedTuple):
    """The places that a reader works with."""

    source: Path
    """Holds the part's `paths`. It must not be changed."""
    converted: Path
    """An empty folder, for the part's files in formats that gr_runner reads."""
    output_root: Path


Reader = Callable[[Part, Folders], Sequence[Condition]]


def setting(key: str, path: Path) -> str:
    """The override that sets a key to a path, whatever characters the path has."""
    return f"{key}={quoted(str(path))}"
