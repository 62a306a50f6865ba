"""The conditions of a search: the jobs of a sweep, less their seeds. A single config is a sweep of one condition.

A sweep often sets one method beside baselines. Only that method's conditions are tuned.
"""

import contextlib
import dataclasses
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from hydra.types import RunMode
from omegaconf import DictConfig

from gr_runner.config.base import validate
from gr_runner.config.composing.composer import Composer, explained
from gr_runner.config.composing.compositions import overrides_of
from gr_runner.config.composing.overrides import key_of
from gr_runner.config.composing.pairs import with_pair
from gr_runner.config.schema import StatedSeed
from gr_runner.errors import ConfigError, UserError
from gr_runner.experiments.sweeps.grid import grid_of, job_name
from gr_runner.experiments.tuning.space import SEED_KEYS, SearchSpace, takes_keys


@dataclass(frozen=True)
class Condition:
    name: str
    """Its swept values, as in `env=parking noise=none`. Empty for a single config."""
    jobs: list[list[str]]
    """For each of its seeds, the swept overrides in Hydra's grammar."""
    is_tuned: bool = True

    def compose(self, composer: Composer, typed: Sequence[str], job: int = 0) -> DictConfig:
        return with_pair(composer, composer.compose([*self.jobs[job], *composer.rewrite(typed)]))

    @contextlib.contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            if not self.name:
                raise
            raise ConfigError(f"With {self.name}: {error}") from None


@dataclass(frozen=True)
class Experiment:
    """The jobs that the user will run after the search."""

    conditions: list[Condition]
    fixed: list[str]
    """The typed overrides that have one value."""
    is_sweep: bool
    seed: int
    dry_run: bool
    method: str | None = None
    """If only some conditions are tuned, their option of the group `recognizer` or `algorithm`."""

    @classmethod
    def of(cls, composer: Composer, fixed: list[str], lists: list[str], searched: Collection[str]) -> "Experiment":
        """`lists` are the typed overrides that have several values. The `searched` keys are taken out of the sweep."""
        in_every_job = composer.rewrite(fixed)
        config = composer.compose([*in_every_job, *composer.rewrite(lists, multirun=True)], RunMode.MULTIRUN)
        is_sweep = bool(lists) or bool(config.hydra.sweeper.params)
        with explained():
            seed, dry_run = validate(StatedSeed, {"seed": config.seed}).seed, config.dry_run is True
        conditions = _conditions(composer, config, in_every_job, searched) if is_sweep else [Condition("", [[]])]
        return cls(conditions, fixed, is_sweep, seed, dry_run)

    @property
    def tuned(self) -> list[Condition]:
        return [condition for condition in self.conditions if condition.is_tuned]


def _conditions(composer: Composer, config: DictConfig, fixed: list[str], searched: Collection[str]) -> list[Condition]:
    grid, by_values = grid_of(composer, config), dict[tuple[str, ...], list[list[str]]]()
    for job in grid.jobs:
        swept = [each for each in job.overrides if each not in fixed and key_of(each) not in searched]
        jobs = by_values.setdefault(tuple(each for each in swept if key_of(each) not in SEED_KEYS), [])
        if swept not in jobs:
            jobs.append(swept)
    return [Condition(job_name(list(values), grid.swept), jobs) for values, jobs in by_values.items()]


def experiment_to_tune(composer: Composer, space: SearchSpace) -> Experiment:
    """Marks the conditions to tune.

    If the experiment sweeps several methods, an override such as `recognizer=mine` only says which of them to tune.
    It does not replace the others, as it would in a sweep.
    """
    group = space.group
    if naming_method := [override for override in space.fixed if key_of(override).strip() == group]:
        others = [override for override in space.fixed if override not in naming_method]
        method = composer.rewrite(naming_method)[0].partition("=")[2]
        configs: list[DictConfig] = []
        with contextlib.suppress(ConfigError):  # The other overrides may need that method.
            whole = Experiment.of(composer, others, space.lists, space.searched)
            configs = [condition.compose(composer, others) for condition in whole.conditions]
        is_swept = any(group in map(key_of, overrides_of(config)) for config in configs)
        methods = {config.hydra.runtime.choices[group] for config in configs}
        if is_swept and method in methods and len(methods) > 1:
            return _marked(whole, configs, space, method)
    experiment = Experiment.of(composer, space.fixed, space.lists, space.searched)
    if len(experiment.conditions) == 1 or group in space.searched:
        return experiment
    own_object = None if space.tunes_agent else next(iter(composer.objects), None)
    configs = [condition.compose(composer, space.fixed) for condition in experiment.conditions]
    return _marked(experiment, configs, space, own_object)


def _marked(experiment: Experiment, configs: list[DictConfig], space: SearchSpace, method: str | None) -> Experiment:
    options = [str(config.hydra.runtime.choices[space.group]) for config in configs]
    is_tuned = [
        method in (None, option) and _leaves_keys_open(config, space)
        for option, config in zip(options, configs, strict=True)
    ]
    methods = sorted({option for option, tuned in zip(options, is_tuned, strict=True) if tuned})
    keys = " and ".join(space.searched)
    if not methods:
        raise ConfigError(
            f"No job with {space.group}={method or ','.join(dict.fromkeys(options))} has {keys} to tune. "
            "Check the spelling, and that no pair sets it."
        )
    if len(methods) > 1:
        raise ConfigError(
            f"Several of this sweep's {space.group}s have {keys}: {', '.join(methods)}. "
            f"Name the one to tune, as in {space.group}={methods[0]}."
        )
    conditions = [
        dataclasses.replace(condition, is_tuned=tuned)
        for condition, tuned in zip(experiment.conditions, is_tuned, strict=True)
    ]
    return dataclasses.replace(experiment, conditions=conditions, method=None if all(is_tuned) else methods[0])


def _leaves_keys_open(config: DictConfig, space: SearchSpace) -> bool:
    """Whether a job has the searched keys, and has no values of its own for them.

    A searched key is still among a job's overrides only if one of the experiment's `pairs` sets it, as for an ablation.
    """
    overridden = set(map(key_of, overrides_of(config)))
    if all(key in overridden for key in space.searched):
        return False
    return has_agent(config) if space.tunes_agent else takes_keys(config, space.searched)


def has_agent(config: DictConfig) -> bool:
    """Whether the job's actor is an RL agent, or is an actor such as `detour` whose `base` may be one."""
    return config.actor.name == "agent" or config.actor.get("base", "planner") != "planner"
