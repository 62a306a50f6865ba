"""The keys under `observe`, which say what is seen of an episode, and under `assume`: what a recognizer is told."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gr_runner.config.base import EpisodeSteps, NonNegative, Number, Probability, Settings
from gr_runner.config.fractions import Rounding, percent, read_fraction
from gr_runner.config.views import STEPS_MODE, ViewKind
from gr_runner.errors import did_you_mean
from gr_runner.types import Json

BUILT_IN_MODES = ("prefix", "subset", "window", "given")
OBSERVER_ERRORS = ("sensor_noise", "outliers", "missing", "spurious", "swapped")
"""The keys under `observe` that falsify what is seen. Under `assume`, they say what the recognizer is told of that."""


def _in_unit_interval(value: float) -> float:
    if not 0 < value <= 1:
        hint = f" For {value:g} percent, write {value / 100:g} or {value:g}%" if 1 < value <= 100 else ""
        raise ValueError(f"a fraction must lie in (0, 1].{hint}")
    return value


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _distinct(values: list[object]) -> list[object]:
    if len(set(values)) < len(values):
        raise ValueError("holds a value twice. List each once")
    return values


Fraction = Annotated[Number, BeforeValidator(read_fraction), AfterValidator(_in_unit_interval)]
DISTINCT_LIST = (BeforeValidator(_as_list), AfterValidator(_distinct))
"""Annotates a list that holds no value twice. A single value stands for a list of one."""


class ObserveSettings(Settings):
    fractions: Annotated[list[Fraction], Field(max_length=1000), *DISTINCT_LIST]
    modes: Annotated[list[str], Field(min_length=1), *DISTINCT_LIST]
    channels: Annotated[list[Literal["states", "actions"]], Field(min_length=1), *DISTINCT_LIST]
    sensor_noise: NonNegative
    outliers: Probability = 0.0
    missing: Probability = 0.0
    spurious: Probability = 0.0
    swapped: Probability = 0.0
    step_numbers: bool = True
    known_start: bool = False
    rounding: Rounding = "down"
    own_modes: dict[str, Json] = Field(default_factory=dict)
    """The content of each `mode/NAME.yaml` that `modes` names."""
    steps: Annotated[list[EpisodeSteps], Field(max_length=1000), *DISTINCT_LIST] = Field(default_factory=list)
    commit_at: Annotated[Fraction, Field(exclude=True)] = 0.9
    """Only metrics depend on this, so dumps leave it out: they go into datasets, question ids and cache keys."""

    @property
    def view_kinds(self) -> list[ViewKind]:
        """The kinds of view that each episode has, in their order."""
        by_fraction = [(mode, fraction) for mode in self.modes for fraction in self.fractions]
        return [*by_fraction, *((STEPS_MODE, count) for count in self.steps)]

    @property
    def has_event_noise(self) -> bool:
        return bool(self.missing or self.spurious or self.swapped)

    @property
    def is_given(self) -> bool:
        """Whether the episodes are views already, which may lack any of their steps, as those of problem files do."""
        return "given" in self.modes and "given" not in self.own_modes

    @model_validator(mode="after")
    def _check_channels(self) -> Self:
        if self.has_event_noise and self.channels != ["actions"]:
            raise ValueError(
                "observe.missing, observe.spurious and observe.swapped are for episodes that are seen as actions "
                "alone. Set 'observe.channels=[actions]', or use observe.outliers and the mode subset"
            )
        if self.known_start and "states" not in self.channels:
            raise ValueError(
                "observe.known_start adds the first state to each view, and observe.channels=[actions] shows no "
                "states. Leave observe.known_start out. A planning task's initial state is known without it"
            )
        if self.known_start and self.is_given:
            raise ValueError(
                "the mode 'given' shows each episode as it is, so observe.known_start has no state to add. Leave it out"
            )
        return self

    @model_validator(mode="after")
    def _check_views(self) -> Self:
        if not self.fractions and not self.steps:
            raise ValueError("observe.fractions and observe.steps are both empty. Give at least one value in either")
        if "steps" in self.modes and (self.steps or "steps" not in self.own_modes):
            raise ValueError(
                "'steps' names the views of observe.steps. For those, set 'observe.steps=[1,5,10]' and leave 'steps' "
                "out of observe.modes. A mode of your own needs another name beside them"
            )
        for mode in self.modes:
            if mode not in BUILT_IN_MODES and mode not in self.own_modes:
                raise ValueError(
                    f"the mode {mode!r} should be 'prefix', 'subset' or 'window', or your own, in mode/NAME.yaml "
                    f"under --config-dir.{did_you_mean(mode, BUILT_IN_MODES)}"
                )
        if self.is_given and (self.fractions != [1] or self.steps):
            raise ValueError(
                "the mode 'given' shows each episode as it is, and takes no observe.fractions but [1], "
                "and no observe.steps. To cut the episodes, set 'observe.modes=[prefix]'"
            )
        if unused := sorted(set(self.own_modes) - set(self.modes)):
            raise ValueError(f"observe.own_modes.{unused[0]} has no effect. Add {unused[0]} to observe.modes")
        if len({percent(fraction) for fraction in self.fractions}) < len(self.fractions):
            raise ValueError("two of observe.fractions are the same percentage to two places. List each once")
        return self


class AssumeSettings(Settings):
    """What the recognizer is told. None stands for the truth."""

    noise: Json | None = None
    sensor_noise: NonNegative | None = None
    outliers: Probability | None = None
    missing: Probability | None = None
    spurious: Probability | None = None
    swapped: Probability | None = None
    goals: Any = None
    prior: Any = None
