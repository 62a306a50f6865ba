"""The searched keys and the values that each may take, read from Hydra's grammar."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, RangeSweep, Sweep
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from gr_runner.config.composer import Composer, explained
from gr_runner.config.overrides import key_of
from gr_runner.errors import ConfigError, did_you_mean

Value = str | int | float
"""A choice is kept as its text, since it may be a list or a mapping."""
Values = dict[str, Value]

AGENT_KEYS = ("algorithm", "train", "curiosity", "dynamics", "guidance", "rollout.guidance")
RECOGNIZER_KEYS = ("recognizer", "assume.noise", "assume.sensor_noise", "assume.outliers", "assume.prior")
_OF_THE_JUDGING = ("train.seed", "train.eval", "recognizer.seed")
_EXAMPLE = "'algorithm.params.learning_rate=tag(log,interval(1e-4,1e-2))' or 'recognizer.voters=choice(10,30,100)'"
_SIGNIFICANT_DIGITS = 4
_LONGEST_RANGE = 100_000


def is_under(key: str, sections: Sequence[str]) -> bool:
    return any(f"{key}.".startswith(f"{section}.") for section in sections)


def as_overrides(values: Mapping[str, Value]) -> list[str]:
    return [f"{key}={value}" for key, value in values.items()]


@dataclass(frozen=True)
class Space:
    fixed: list[str]
    """The other overrides, as they were typed."""
    typed: dict[str, str]
    distributions: dict[str, BaseDistribution]
    ranges: dict[str, list[float]]
    """The values of each `range` of real numbers, exactly as a sweep has them. Optuna draws a place in the list."""

    @classmethod
    def read(cls, composer: Composer, overrides: Sequence[str]) -> "Space":
        fixed, typed, distributions, ranges = [], {}, {}, {}
        for key, override in {key_of(override.strip()).strip(): override for override in overrides}.items():
            if key.startswith(("hydra.", "hydra/")):
                raise ConfigError(f"{key} has no effect on a search. For trials side by side, use --workers N.")
            if (distribution := _distribution(composer, key, override)) is None:
                fixed.append(override)
            else:
                _require_searchable(key)
                if isinstance(distribution, list):
                    ranges[key], distribution = distribution, IntDistribution(0, len(distribution) - 1)
                typed[key], distributions[key] = override.partition("=")[2].strip(), distribution
        if not distributions:
            raise ConfigError(f"No key is searched. Give one some values to choose from, as in {_EXAMPLE}.")
        if len({is_under(key, AGENT_KEYS) for key in distributions}) > 1:
            raise ConfigError("A search is of the agent's keys or of the recognizer's. Search one, and then the other.")
        return cls(fixed, typed, distributions, ranges)

    @property
    def is_of_the_agent(self) -> bool:
        return is_under(next(iter(self.distributions)), AGENT_KEYS)

    @property
    def size(self) -> float:
        """The number of combinations, which is infinite with an interval of real numbers."""
        return math.prod(map(_size, self.distributions.values()))

    def from_optuna(self, drawn: Mapping[str, Any]) -> Values:
        """A number from an interval is rounded to as many digits as a person would type."""
        return {
            key: self.ranges[key][value] if key in self.ranges else _rounded(value, self.distributions[key])
            for key, value in drawn.items()
        }

    def to_optuna(self, values: Values) -> Values:
        return {
            key: self.ranges[key].index(float(value)) if key in self.ranges else value for key, value in values.items()
        }


def _size(distribution: BaseDistribution) -> float:
    if isinstance(distribution, CategoricalDistribution):
        return len(distribution.choices)
    if isinstance(distribution, IntDistribution):
        return (distribution.high - distribution.low) // distribution.step + 1
    return math.inf


def _rounded(value: Value, distribution: BaseDistribution) -> Value:
    if not isinstance(distribution, FloatDistribution):
        return value
    low, high = distribution.low, distribution.high
    shared_digits = max(0, math.floor(math.log10(max(abs(low), abs(high)) / (high - low))))
    return min(max(float(f"{value:.{_SIGNIFICANT_DIGITS + shared_digits}g}"), low), high)


def _require_searchable(key: str) -> None:
    if is_under(key, (*_OF_THE_JUDGING, "seed")):
        raise ConfigError(f"{key} cannot be searched: it would pick a lucky draw. For more seeds, use --seeds N.")
    if not is_under(key, (*AGENT_KEYS, *RECOGNIZER_KEYS)):
        sections = [*AGENT_KEYS, *RECOGNIZER_KEYS]
        raise ConfigError(
            f"{key} cannot be searched: it is no key of the agent or the recognizer."
            f"{did_you_mean(key.partition('.')[0], sections)} Give it one value.\n"
            f"These can be searched, with the keys below them: {', '.join(sections)}."
        )


def _distribution(composer: Composer, key: str, override: str) -> BaseDistribution | list[float] | None:
    """None for a single value, and the values themselves for a range of real numbers."""
    try:
        composer.rewrite([override])
        return None
    except ConfigError:
        rewritten = composer.rewrite([override], multirun=True)
    with explained():
        parsed = OverridesParser.create(composer.loader()).parse_overrides(rewritten)[0]
    sweep = parsed.value()
    tags = sweep.tags if isinstance(sweep, Sweep) else set()
    if tags - {"log"}:
        raise ConfigError(f"{override}: the only tag is log, as in tag(log,interval(1e-4,1e-2)).")
    if isinstance(sweep, IntervalSweep):
        return _interval(sweep, bool(tags), override)
    if tags:
        raise ConfigError(f"{override}: tag(log,...) takes an interval, such as tag(log,int(interval(1,9))).")
    if isinstance(sweep, RangeSweep):
        return _range(sweep, override)
    choices = sorted(set(parsed.sweep_string_iterator()))  # So that neither shuffle(...) nor the order matters.
    if len(choices) < 2:
        raise ConfigError(f"{override} leaves nothing to choose. Give two or more values, or a plain one.")
    composer.rewrite([f"{key}={choice}" for choice in choices])  # Refuses an option that a group lacks.
    return CategoricalDistribution(choices)


def _interval(sweep: IntervalSweep, log: bool, override: str) -> BaseDistribution:
    low, high = sweep.start, sweep.end
    if low is None or high is None or not 0 < high - low < math.inf:
        raise ConfigError(f"{override}: this interval is empty or endless. Give the lower end, and then a higher one.")
    if log and low <= 0:
        raise ConfigError(f"{override}: a logarithmic interval must lie above 0. Raise its lower end.")
    if isinstance(low, int) and isinstance(high, int):
        return IntDistribution(low, high, log=log)
    return FloatDistribution(low, high, log=log)


def _range(sweep: RangeSweep, override: str) -> BaseDistribution | list[float]:
    numbers = sweep.range() if sweep.step else range(0)
    values = sorted(itertools.islice(numbers, _LONGEST_RANGE + 1))
    if len(values) < 2:
        raise ConfigError(f"{override}: this range is endless, or has fewer than two values. Its end is not included.")
    if isinstance(numbers, range):
        low, high = sorted((numbers[0], numbers[-1]))
        return IntDistribution(low, high, step=abs(numbers.step))
    if len(values) > _LONGEST_RANGE:
        raise ConfigError(f"{override}: this range has over {_LONGEST_RANGE:,} values. Use interval(LOW,HIGH).")
    return values
