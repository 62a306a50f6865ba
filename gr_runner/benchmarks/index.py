"""Reads and writes `benchmark.json`, which says what each job of a benchmark's sweep stands for."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import TypeAdapter
from pydantic.dataclasses import dataclass

from gr_runner.benchmarks.record import Benchmark
from gr_runner.storage.sweep_index import BENCHMARK_FILE
from gr_runner.tools.files import read_versioned_json, write_json

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Entry:
    """One recognizer on one condition of one part. `unit` is that of the condition.

    Attributes:
        recognizer: Its name on the scoreboard, with the values of any other keys that the command sweeps over.
        recognizer_seed: One of the benchmark's `recognizer_seeds`, if it has any for this recognizer.
    """

    part: str
    condition: str
    unit: str | None
    recognizer: str
    recognizer_seed: int | None = None


@dataclass(frozen=True)
class BenchmarkIndex:
    """With the sweep's own index and its jobs' folders, this is all that a scoreboard is made from.

    Attributes:
        conditions: For each part that was read, the names of all its conditions.
        entries: One for each job of the sweep, in the order of `sweep.json`. A recognizer that does not fit a
            condition has no job there.
        changed_parts: The parts whose data differ from those of the pinned commit.
        changed_settings: The overrides by which the command departed from the benchmark's protocol.
    """

    name: str
    benchmark: Benchmark
    conditions: Mapping[str, Sequence[str]]
    entries: Sequence[Entry]
    changed_parts: Sequence[str] = ()
    changed_settings: Sequence[str] = ()

    def write(self, folder: Path) -> None:
        content = TypeAdapter(BenchmarkIndex).dump_python(self, mode="json")
        write_json(folder / BENCHMARK_FILE, {"format_version": FORMAT_VERSION, **content})

    @classmethod
    def read(cls, folder: Path) -> "BenchmarkIndex":
        return TypeAdapter(cls).validate_python(read_versioned_json(folder / BENCHMARK_FILE, FORMAT_VERSION))
