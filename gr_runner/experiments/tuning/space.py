"""The search space: Hydra's sweep overrides, such as `interval(0,1)` and `choice(a,b)`, as Optuna's distributions."""

import contextlib
import inspect
import itertools
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, RangeSweep, Sweep
from omegaconf import DictConfig
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from gr_runner.config.base import locate
from gr_runner.config.composing.composer import Composer, explained
from gr_runner.config.composing.overrides import EVERY_RECOGNIZER, key_of
from gr_runner.config.observing import OBSERVER_ERRORS
from gr_runner.config.sections import is_under
from gr_runner.errors import ConfigError, did_you_mean

Param = str | int | float
"""The value of one searched key. A choice is kept as its text, since it may be a list or a mapping."""
Params = dict[str, Param]

AGENT_KEYS = ("algorithm", "train", "curiosity", "dynamics", "guidance", "rollout.guidance")
RECOGNIZER_KEYS = ("recognizer", "assume.noise", *(f"assume.{key}" for key in OBSERVER_ERRORS), "assume.prior")
SEED_KEYS = ("seed", "train.seed", "recognizer.seed")
_UNSEARCHABLE = (*SEED_KEYS, "train.eval")
_LISTS_READ_AS_TEXT = ("pair", "data.path", "data.train")
"""Only a sweep takes the commas in their values for separators."""
_EXAMPLE = "'algorithm.params.learning_rate=tag(log,interval(1e-4,1e-2))' or 'recognizer.voters=choice(10,30,100)'"
_SIGNIFICANT_DIGITS = 4
_MAX_CHOICES = 1000


def as_overrides(values: Mapping[str, Param]) -> list[str]:
    return [f"{key}={value}" for key, value in values.items()]


def takes_keys(config: DictConfig, keys: Iterable[str]) -> bool:
    """Whether the config's recognizer has these keys, in its file or as arguments of its class."""
    if "_target_" not in config.recognizer:
        return False
    target = locate(config.recognizer._target_, "recognizer._target_")
    parameters = {} if hasattr(target, "model_fields") else inspect.signature(target).parameters
    known = {*config.recognizer, *parameters, *getattr(target, "model_fields", ())}
    takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values())
    return takes_any or all(key.split(".")[1] in known for key in keys if key.startswith("recognizer."))


@dataclass(frozen=True)
class SearchSpace:
    fixed: list[str]
    """The overrides that have one value, as they were typed."""
    lists: list[str]
    """The overrides whose values are conditions of the search, such as `env=a,b`."""
    searched: dict[str, str]
    """Each searched key, with the range or the choices that the user typed for it."""
    distributions: dict[str, BaseDistribution]

    @classmethod
    def read(cls, composer: Composer, overrides: Sequence[str]) -> "SearchSpace":
        by_key = {key_of(override.strip()).strip(): override for override in overrides}
        for key in by_key:
            if key.startswith(("hydra.", "hydra/")):
                raise ConfigError(f"{key} has no effect on a search. For trials side by side, use --workers N.")
        several = {
            key: override.partition("=")[2].strip()
            for key, override in by_key.items()
            if _has_several_values(composer, key, override)
        }
        searched = {key: text for key, text in several.items() if _is_searchable(key) or "interval(" in text}
        if "recognizer" in searched and _lists_baselines(composer, searched):
            del searched["recognizer"]
        for key in searched or several:
            _require_searchable(key)
        if not searched:
            raise ConfigError(f"No key is searched. Give one some values to choose from, as in {_EXAMPLE}.")
        if len({is_under(key, AGENT_KEYS) for key in searched}) > 1:
            raise ConfigError("Tune either the agent's keys or the recognizer's. Search one, and then the other.")
        fixed = [override for key, override in by_key.items() if key not in several]
        lists = [by_key[key] for key in several if key not in searched]
        return cls(fixed, lists, searched, {key: _distribution(composer, key, by_key[key]) for key in searched})

    @property
    def tunes_agent(self) -> bool:
        return is_under(next(iter(self.distributions)), AGENT_KEYS)

    @property
    def group(self) -> str:
        """The config group whose options are the methods that these keys may belong to."""
        return "algorithm" if self.tunes_agent else "recognizer"

    @property
    def size(self) -> float:
        """The number of combinations, which is infinite with an interval of real numbers."""
        return math.prod(map(_size, self.distributions.values()))

    def rounded(self, drawn: Mapping[str, Any]) -> Params:
        """Round each number from an interval to about as many digits as a person would type."""
        return {key: _rounded(value, self.distributions[key]) for key, value in drawn.items()}


def _size(distribution: BaseDistribution) -> float:
    if isinstance(distribution, CategoricalDistribution):
        return len(distribution.choices)
    if isinstance(distribution, IntDistribution):
        return (distribution.high - distribution.low) // distribution.step + 1
    return math.inf


def _rounded(value: Param, distribution: BaseDistribution) -> Param:
    if not isinstance(distribution, FloatDistribution):
        return value
    low, high = distribution.low, distribution.high
    shared_digits = max(0, math.floor(math.log10(max(abs(low), abs(high)) / (high - low))))
    return min(max(float(f"{value:.{_SIGNIFICANT_DIGITS + shared_digits}g}"), low), high)


def _has_several_values(composer: Composer, key: str, override: str) -> bool:
    value = override.partition("=")[2].strip()
    if key in _LISTS_READ_AS_TEXT and not os.path.exists(value):
        return "," in value or (key, value) == ("pair", "all")
    with contextlib.suppress(ConfigError):
        composer.rewrite([override])
        return False
    composer.rewrite([override], multirun=True)  # Refuses what is no sweep either.
    return True


def _lists_baselines(composer: Composer, searched: Mapping[str, str]) -> bool:
    """In `recognizer=mine,bayes recognizer.k=1,2`, a recognizer without that key is a baseline, and no candidate."""
    if composer.objects or EVERY_RECOGNIZER in searched["recognizer"].split(","):
        return True
    options = _distribution(composer, "recognizer", f"recognizer={searched['recognizer']}")
    return (
        isinstance(options, CategoricalDistribution)
        and any(key.startswith("recognizer.") for key in searched)
        and not all(takes_keys(composer.compose([f"recognizer={option}"]), searched) for option in options.choices)
    )


def _is_searchable(key: str) -> bool:
    return is_under(key, (*AGENT_KEYS, *RECOGNIZER_KEYS)) and not is_under(key, _UNSEARCHABLE)


def _require_searchable(key: str) -> None:
    if is_under(key, _UNSEARCHABLE):
        raise ConfigError(f"{key} cannot be searched: it would pick a lucky draw. For more seeds, use --seeds N.")
    if not _is_searchable(key):
        sections = [*AGENT_KEYS, *RECOGNIZER_KEYS]
        raise ConfigError(
            f"{key} cannot be searched: it is no key of the agent or the recognizer."
            f"{did_you_mean(key.partition('.')[0], sections)}\n"
            f"These can be searched, with the keys below them: {', '.join(sections)}."
        )


def _distribution(composer: Composer, key: str, override: str) -> BaseDistribution:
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
    if isinstance(sweep, RangeSweep) and sweep.step and isinstance(numbers := sweep.range(), range) and numbers[1:]:
        low, high = sorted((numbers[0], numbers[-1]))
        return IntDistribution(low, high, step=abs(numbers.step))
    is_endless = isinstance(sweep, RangeSweep) and not sweep.step
    # Sorted, so that the order in which they were typed does not change the search.
    choices = [] if is_endless else sorted(set(itertools.islice(parsed.sweep_string_iterator(), _MAX_CHOICES + 1)))
    if not 2 <= len(choices) <= _MAX_CHOICES:
        raise ConfigError(f"{override} must give from 2 to {_MAX_CHOICES:,} values to choose from, or use an interval.")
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
