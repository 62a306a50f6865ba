"""The jobs of a benchmark: each contestant on each condition of each part.

A contestant is a recognizer that the command names, with the keys that the command sets for it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from hydra.types import RunMode
from omegaconf import DictConfig

from gr_runner.benchmarks.index import Entry
from gr_runner.benchmarks.record import Benchmark, Condition
from gr_runner.config.base import build
from gr_runner.config.composing.composer import Composer
from gr_runner.config.composing.overrides import key_of, masked_override, parsed_override
from gr_runner.errors import ConfigError, did_you_mean
from gr_runner.evaluation.outside.base import OutsideMethod
from gr_runner.experiments.resolving import resolve
from gr_runner.experiments.runs.plan import settings_of
from gr_runner.experiments.sweeps.grid import KEYS_OF_OUTSIDE_METHODS, Grid, JobRequest, grid_of, recognizer_of
from gr_runner.storage.provenance.listed_files import listed_files, without_file_list
from gr_runner.tools import console
from gr_runner.tools.files import json_digest, slug

_SEED_KEY = "recognizer.seed"

_DEFAULTS = ("hydra/launcher=joblib", "skip_finished=true", "video.episodes=0")
_KEYS_WITHOUT_EFFECT_ON_SCORES = ("hydra", "output_root", "tracking", "video", "dry_run", "skip_finished", "threads")
_LONGEST_FOLDER_NAME = 80


def compose_command(composer: Composer, record: Benchmark, overrides: Sequence[str]) -> tuple[DictConfig, Grid]:
    """The config of the benchmark's sweep, and a grid that has one job for each contestant."""
    typed = set(map(key_of, overrides))
    defaults = [*_DEFAULTS, f"recognizer={','.join(record.recognizers)}"]
    overrides = [*(each for each in defaults if key_of(each) not in typed), *overrides]
    config = composer.compose(composer.rewrite(overrides, multirun=True), RunMode.MULTIRUN)
    grid = grid_of(composer, config)
    options: dict[str, str] = {}
    for contestant in grid.jobs:
        label, option = label_of(contestant, grid.swept, composer), recognizer_of(contestant.overrides)
        if option == "none":
            raise ConfigError("A benchmark compares recognizers. Name one, or leave out recognizer=none.")
        if options.setdefault(label, option) != option:
            raise ConfigError(
                f"recognizer={options[label]} and recognizer={option} would both be called {label} on the scoreboard. "
                "Leave out recognizer.name, or set each name in the recognizer's own YAML file."
            )
    distinct = {tuple(contestant.overrides): contestant for contestant in grid.jobs}
    return config, Grid(list(distinct.values()), grid.swept)


def check_without_data(composer: Composer, contestants: Grid, builds_recognizers: bool) -> None:
    """Refuses a wrong key or value, and a missing class or file, before the data are fetched and read."""
    for contestant in contestants.jobs:
        try:
            job = resolve(composer, composer.compose(contestant.overrides))
            recognizer = settings_of(job).recognizer
        except ConfigError as error:
            # Only a mistake in one key is certain. A clash of several keys may vanish under the benchmark's own.
            one_key = ("Unknown key", "recognizer.", *(f"{key_of(each)}=" for each in contestant.overrides))
            if str(error).startswith(one_key):
                raise
            continue
        if not builds_recognizers:
            continue
        try:
            listed_files(recognizer, [job.config_dir])
            if isinstance(method := build(without_file_list(recognizer), "recognizer"), OutsideMethod):
                method.check([])
        except ConfigError as error:
            raise ConfigError(f"With recognizer={recognizer_of(contestant.overrides)}: {error}") from None


def label_of(contestant: JobRequest, swept: Sequence[str], composer: Composer) -> str:
    """A contestant's name on the scoreboard: its recognizer, the keys that were set for it, and the swept keys."""
    values = {key_of(each): masked_override(each).partition("=")[2].strip("'") for each in contestant.overrides}
    option = values.pop("recognizer")
    name = values.pop("recognizer.name", composer.objects[option].name if option in composer.objects else option)
    values.pop(_SEED_KEY, None)  # Runs with other seeds repeat the same contestant.
    shown, locating = [], ("files", *KEYS_OF_OUTSIDE_METHODS.get(option, ()))
    for key, value in values.items():
        short = key.removeprefix("recognizer.")
        if key in swept or (short != key and short not in locating):
            shown.append(f"{short}={value}")
    return f"{name} ({', '.join(shown)})" if shown else name


def changed_settings(contestants: Grid) -> list[str]:
    """The command's overrides that may change the test itself, and not only who takes it."""
    overrides = dict.fromkeys(each for contestant in contestants.jobs for each in contestant.overrides)
    harmless = ("recognizer", *_KEYS_WITHOUT_EFFECT_ON_SCORES)
    return [
        masked_override(each).lstrip("+")
        for each in overrides
        if key_of(each).replace("/", ".").partition(".")[0] not in harmless
    ]


class BenchmarkJob(NamedTuple):
    request: JobRequest
    entry: Entry


def jobs_of(
    benchmark: Benchmark, conditions: Mapping[str, Sequence[Condition]], contestants: Grid, composer: Composer
) -> Iterator[BenchmarkJob]:
    """`conditions` are listed by part. `contestants` is the grid of the command's own overrides, which win."""
    _warn_of_unknown_recognizers(benchmark, chain(*conditions.values()), composer.options("recognizer"))
    for part, of_part in conditions.items():
        for condition in of_part:
            for contestant in contestants.jobs:
                option, label = recognizer_of(contestant.overrides), label_of(contestant, contestants.swept, composer)
                if option in condition.without:
                    continue
                protocol = composer.rewrite([*condition.overrides, *condition.recognizer_overrides.get(option, ())])
                for seed in _recognizer_seeds(benchmark, condition, contestant):
                    seeding = [] if seed is None else [f"++{_SEED_KEY}={seed}"]
                    by_key = {key_of(each): each for each in [*protocol, *seeding, *contestant.overrides]}
                    entry = Entry(part, condition.name, condition.unit, label, seed)
                    yield BenchmarkJob(_request(list(by_key.values()), entry), entry)


def _warn_of_unknown_recognizers(benchmark: Benchmark, conditions: Iterable[Condition], known: Sequence[str]) -> None:
    """This is no error, since a benchmark that was passed on may name recognizers that stayed with its author."""
    named = set(benchmark.recognizer_seeds)
    for condition in conditions:
        named.update(condition.without, condition.recognizer_overrides, condition.recognizer_seeds)
    for name in sorted(named.difference(known)):
        console.warn(f"The benchmark has settings for '{name}', which is no recognizer.{did_you_mean(name, known)}")


def _request(overrides: list[str], entry: Entry) -> JobRequest:
    """The job's folder is named after the job, so that a second command in one `--out` replaces no other job's."""
    seed = "" if entry.recognizer_seed is None else f"seed {entry.recognizer_seed}"
    name = " ".join(filter(None, [entry.part, entry.condition, entry.recognizer, seed]))
    folder_name = f"{slug(name)[:_LONGEST_FOLDER_NAME]}-{json_digest(vars(entry))[:6]}"
    return JobRequest(overrides, name, is_optional=True, folder_name=folder_name)


def _recognizer_seeds(benchmark: Benchmark, condition: Condition, contestant: JobRequest) -> Sequence[int | None]:
    for override in contestant.overrides:
        if key_of(override) == _SEED_KEY:
            if not isinstance(seed := parsed_override(override).value(), int):
                raise ConfigError(f"{_SEED_KEY} should be a whole number.")
            return [seed]
    seeds = {**benchmark.recognizer_seeds, **condition.recognizer_seeds}
    return seeds.get(recognizer_of(contestant.overrides)) or [None]
