"""The jobs of a benchmark: each contestant that the command names, on each condition of each part."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from gr_runner.benchmarks.contestants import SEED_KEY, label_of
from gr_runner.benchmarks.index import Entry
from gr_runner.benchmarks.record import Benchmark, Condition
from gr_runner.config.composing.composer import Composer
from gr_runner.config.composing.overrides import key_of, parsed_override
from gr_runner.errors import ConfigError, did_you_mean
from gr_runner.experiments.sweeps.grid import Grid, JobRequest, recognizer_of
from gr_runner.tools import console
from gr_runner.tools.files import json_digest, slug

_LONGEST_FOLDER_NAME = 80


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
                option, label = recognizer_of(contestant.overrides), label_of(contestant, contestants.swept)
                if option in condition.without:
                    continue
                protocol = composer.rewrite([*condition.overrides, *condition.recognizer_overrides.get(option, ())])
                for seed in _recognizer_seeds(benchmark, condition, contestant):
                    seeding = [] if seed is None else [f"++{SEED_KEY}={seed}"]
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
        if key_of(override) == SEED_KEY:
            if not isinstance(seed := parsed_override(override).value(), int):
                raise ConfigError(f"{SEED_KEY} should be a whole number.")
            return [seed]
    seeds = {**benchmark.recognizer_seeds, **condition.recognizer_seeds}
    return seeds.get(recognizer_of(contestant.overrides)) or [None]
