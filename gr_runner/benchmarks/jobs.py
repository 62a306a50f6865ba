"""The jobs of a benchmark: each contestant that the command names, on each condition of each part."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gr_runner.benchmarks.index import Entry
from gr_runner.benchmarks.record import Benchmark, Condition
from gr_runner.config.composing.composer import Composer
from gr_runner.config.composing.overrides import key_of, masked_override, parsed_override
from gr_runner.errors import ConfigError
from gr_runner.experiments.sweeps.grid import Grid, JobRequest, recognizer_of
from gr_runner.tools.files import json_digest, slug

_SEED_KEY = "recognizer.seed"
_KEYS_WITHOUT_EFFECT_ON_SCORES = ("hydra", "output_root", "tracking", "video", "dry_run", "skip_finished", "threads")
_KEYS_THAT_LOCATE_A_METHOD = ("name", "path", "command", "files", "timeout", "startup", "max_failures")
_LONGEST_FOLDER_NAME = 80


class BenchmarkJob(NamedTuple):
    request: JobRequest
    entry: Entry


def jobs_of(
    benchmark: Benchmark, conditions: Mapping[str, Sequence[Condition]], contestants: Grid, composer: Composer
) -> Iterator[BenchmarkJob]:
    """`conditions` are listed by part. `contestants` is the grid of the command's own overrides, which win."""
    for part, of_part in conditions.items():
        for condition in of_part:
            for contestant in contestants.jobs:
                option, label = recognizer_of(contestant.overrides), label_of(contestant, contestants.swept)
                if option in condition.without:
                    continue
                protocol = composer.rewrite([*condition.overrides, *condition.recognizer_overrides.get(option, ())])
                for seed in _recognizer_seeds(benchmark, condition, contestant):
                    seeding = [] if seed is None else [f"++{_SEED_KEY}={seed}"]
                    by_key = {key_of(each): each for each in [*protocol, *seeding, *contestant.overrides]}
                    entry = Entry(part, condition.name, condition.unit, label, seed)
                    yield BenchmarkJob(_request(list(by_key.values()), entry), entry)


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


def label_of(contestant: JobRequest, swept: Sequence[str]) -> str:
    """A contestant's name on the scoreboard: its recognizer, the keys that were set for it, and the swept keys."""
    values = {key_of(each): masked_override(each).partition("=")[2].strip("'") for each in contestant.overrides}
    name = values.pop("recognizer.name", values.pop("recognizer"))
    values.pop(_SEED_KEY, None)  # Runs with other seeds repeat the same contestant.
    shown = [
        f"{short}={value}"
        for key, value in values.items()
        if (short := key.removeprefix("recognizer."))
        and (key in swept or (short != key and short not in _KEYS_THAT_LOCATE_A_METHOD))
    ]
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
