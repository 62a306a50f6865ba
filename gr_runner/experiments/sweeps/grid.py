"""From a sweep's overrides to those of each job."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, RangeSweep
from omegaconf import DictConfig, OmegaConf

from gr_runner.config.composing.composer import BUILT_IN, Composer, explained
from gr_runner.config.composing.compositions import overrides_of
from gr_runner.config.composing.hydra_internals import BasicSweeper, secrets_by_name
from gr_runner.config.composing.overrides import EVERY_RECOGNIZER, key_of, quoted
from gr_runner.config.sections import plain
from gr_runner.errors import ConfigError
from gr_runner.tools.secrets import masked_values

MAX_JOBS = 100_000
_EVERY_PAIR = f"++pair={quoted('all')}"
KEYS_OF_OUTSIDE_METHODS = {
    option: plain(OmegaConf.load(BUILT_IN / "recognizer" / f"{option}.yaml")).keys() - {"_target_"}
    for option in ("answers", "command")
}


class JobRequest(NamedTuple):
    """A job before it is checked."""

    overrides: list[str]
    name: str
    is_optional: bool = False
    """Whether the job is left out, instead of refused, if its recognizer does not fit its episodes."""
    folder_name: str | None = None
    """Takes the place of `hydra.sweep.subdir`."""


class Grid(NamedTuple):
    jobs: Sequence[JobRequest]
    swept: list[str]
    """The keys in which the jobs differ."""


def grid_of(composer: Composer, config: DictConfig) -> Grid:
    combinations, optional = _expand(composer, config), set[str]()
    if EVERY_RECOGNIZER not in composer.options("recognizer"):  # A user's own file of that name wins.
        combinations, optional = _with_every_recognizer(combinations)
    swept = [key_of(column[0]) for column in zip(*combinations, strict=True) if len(set(column)) > 1]
    jobs = [
        JobRequest(overrides, job_name(overrides, swept), recognizer_of(overrides) in optional)
        for overrides in _without_keys_of_other_recognizers(composer, combinations)
    ]
    return Grid(jobs, swept)


def recognizer_of(overrides: Sequence[str]) -> str:
    """The option that these overrides choose as `recognizer`. Empty if they choose none."""
    return next((each.partition("=")[2] for each in overrides if key_of(each) == "recognizer"), "")


def _expand(composer: Composer, config: DictConfig) -> list[list[str]]:
    """Returns the overrides of each job. What the user types wins over an experiment file's sweep of the same key."""
    with secrets_by_name(), explained():
        in_file = [f"{key}={value}" for key, value in (config.hydra.sweeper.params or {}).items()]
    overrides = [*composer.rewrite(in_file, multirun=True), *overrides_of(config)]
    if _EVERY_PAIR in overrides:
        if not config.pairs:
            raise ConfigError("pair=all needs `pairs`, and none are defined. Name some in an experiment file.")
        each = "++pair=" + ",".join(quoted(str(name)) for name in config.pairs)
        overrides = [each if override == _EVERY_PAIR else override for override in overrides]
    with explained():
        parsed = OverridesParser.create(composer.loader()).parse_overrides(overrides)
        latest = list({override.key_or_group: override for override in parsed}.values())
        size = math.prod(_count(override) for override in latest if override.is_discrete_sweep())
        if not 0 < size <= MAX_JOBS:
            raise ConfigError(f"This sweep has {size:,} jobs, and should have 1 to {MAX_JOBS:,}. Check its ranges.")
        return BasicSweeper.split_arguments(latest, None)[0]


def _count(override: Override) -> int:
    """How many values a swept key takes. A range is counted without listing it, since it may be huge."""
    sweep = override.value()
    if not isinstance(sweep, RangeSweep):
        return sum(1 for _ in override.sweep_iterator())
    steps = ((sweep.stop or 0) - (sweep.start or 0)) / sweep.step if sweep.step else math.inf
    if not math.isfinite(steps):
        raise ConfigError(f"{override.key_or_group}: this range never ends. Give it an end, and a step other than 0.")
    return max(0, math.ceil(steps))


def _with_every_recognizer(grid: list[list[str]]) -> tuple[list[list[str]], set[str]]:
    """Replaces each job of `recognizer=all` by one for each built-in method that the sweep does not name already.

    Also returns the names of those methods.
    """
    named = set(map(recognizer_of, grid))
    if EVERY_RECOGNIZER not in named:
        return grid, set()
    built_in = {path.stem for path in (BUILT_IN / "recognizer").glob("*.yaml")}
    added = sorted(built_in - named - {"none", "oracle", *KEYS_OF_OUTSIDE_METHODS})
    jobs = [
        [f"recognizer={name}" if key_of(each) == "recognizer" else each for each in job]
        for job in grid
        for name in (added if recognizer_of(job) == EVERY_RECOGNIZER else [recognizer_of(job)])
    ]
    return jobs, set(added)


def _without_keys_of_other_recognizers(composer: Composer, grid: list[list[str]]) -> list[list[str]]:
    """In `recognizer=bayes,answers recognizer.path=a.csv,b.csv`, only `answers` gets a path, and `bayes` runs once.

    Likewise, a constructor argument of the user's object goes only to the recognizers that have a key of its name.
    """
    options = list(map(recognizer_of, grid))
    arguments = {option: set(each.parameters) for option, each in composer.objects.items()}
    outside = {option: {*own, "reads"} for option, own in KEYS_OF_OUTSIDE_METHODS.items()}
    keys = {option: outside.get(option, set()) for option in options} | arguments
    if of_objects := set().union(*arguments.values()):
        for option in keys.keys() - arguments.keys():
            section = composer.compose([f"recognizer={option}"]).recognizer
            keys[option] = keys[option] | of_objects.intersection([*section, "seed"])
    if not (claimed := set().union(*keys.values())):
        return grid
    foreign = {option: {f"recognizer.{key}" for key in claimed - own} for option, own in keys.items()}
    jobs = (
        tuple(each for each in job if key_of(each) not in foreign[option])
        for job, option in zip(grid, options, strict=True)
    )
    return list(map(list, dict.fromkeys(jobs)))


def job_name(overrides: list[str], swept: list[str]) -> str:
    values = {key_of(override): override.partition("=")[2].strip("'") for override in overrides}
    return " ".join(f"{key}={masked_values(values[key])}" for key in swept if key in values)
