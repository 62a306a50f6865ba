"""Finds a benchmark by its name, among the built-in ones and the files in the user's `CONFIG_DIR/benchmark/`."""

import importlib
import importlib.util
import sys
import traceback
from collections import Counter
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from gr_runner.benchmarks import built_in
from gr_runner.benchmarks.record import SELECTED, TEST, TUNING, WHOLE, Benchmark, Part, Reader
from gr_runner.config.composing.composer import make_importable
from gr_runner.errors import ConfigError, describe, did_you_mean

_BUILT_IN_FOLDER = Path(built_in.__file__).parent
_OWN_FOLDER = "benchmark"


class NamedBenchmark(NamedTuple):
    name: str
    file: Path
    record: Benchmark
    read: Reader

    @property
    def is_built_in(self) -> bool:
        return self.file.parent == _BUILT_IN_FOLDER

    def parts_named(self, typed: str | None) -> list[Part]:
        """The parts that `--parts` names, in the benchmark's own order. None stands for all of them."""
        parts = self.record.parts
        meanings = {_plain(part.name): [part] for part in parts} | {
            WHOLE: list(parts),
            TUNING: [part for part in parts if part.is_tuning],
            TEST: [part for part in parts if not part.is_tuning],
        }
        chosen: list[Part] = []
        for word in (WHOLE if typed is None else typed).strip(" ,").split(","):
            if not meanings.get(_plain(word)):
                names = [part.name for part in parts]
                raise ConfigError(
                    f"--parts: {self.name} has no part '{word}'.{did_you_mean(word, names)}\n"
                    f"Its parts: {', '.join(names)}."
                )
            chosen += meanings[_plain(word)]
        return [part for part in parts if part in chosen]


def benchmark_files(config_dir: str | None) -> dict[str, Path]:
    """Each benchmark's file, by its name. A user's file wins over a built-in one of the same name."""
    folders = [_BUILT_IN_FOLDER, *([Path(config_dir, _OWN_FOLDER)] if config_dir else [])]
    files = (file for folder in folders for file in sorted(folder.glob("*.py")))
    return {file.stem: file for file in files if not file.name.startswith(("_", "."))}


def load_benchmark(typed: str, config_dir: str | None) -> NamedBenchmark:
    files = benchmark_files(config_dir)
    name = typed if typed in files else next((name for name in files if _plain(name) == _plain(typed)), None)
    if name is None:
        raise ConfigError(
            f"There is no benchmark '{typed}'.{did_you_mean(typed, files)}\nThe benchmarks: {', '.join(files)}. "
            f"For one of your own, give --config-dir the folder that holds {_OWN_FOLDER}/NAME.py."
        )
    file = files[name]
    if file.parent == _BUILT_IN_FOLDER:
        module = importlib.import_module(f"{built_in.__name__}.{name}")
    else:
        module = _run_own_file(file)
    record, read = getattr(module, "BENCHMARK", None), getattr(module, "read", None)
    if not isinstance(record, Benchmark) or not callable(read):
        raise ConfigError(f"{file} must define BENCHMARK = Benchmark(...) and a function read(part, folders).")
    _check_record(record, file)
    return NamedBenchmark(name, file, record, read)


def _run_own_file(file: Path) -> ModuleType:
    make_importable(str(file.parents[1]))
    spec = importlib.util.spec_from_file_location(f"_own_benchmark_{file.stem}", file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise ConfigError(f"This benchmark cannot be loaded. Correct {place_and_cause(error, file)}") from None
    return module


def place_and_cause(error: Exception, file: Path) -> str:
    """Names the last line of a user's file on the way to the error, and describes the error."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
    line = f", line {frames[-1].lineno}" if frames else ""
    return f"{file}{line}.\n{describe(error)}"


def _check_record(record: Benchmark, file: Path) -> None:
    if not (record.parts and record.metrics and record.recognizers):
        raise ConfigError(f"{file}: a benchmark needs at least one part, one metric and one recognizer.")
    if record.repository and not any(part.paths for part in record.parts):
        raise ConfigError(f"{file}: no part has paths to fetch. List them, as in Part('monday', ['monday.csv']).")
    means = (WHOLE, TUNING, TEST, SELECTED)
    counts = Counter([*means, "", *(_plain(part.name) for part in record.parts)])
    if unusable := [name for name, count in counts.items() if count > 1 or "," in name]:
        raise ConfigError(
            f"{file}: rename the part '{unusable[0]}'. Each part needs a name of its own, without a comma, and "
            f"these names are taken: {', '.join(means)}."
        )
    known = [WHOLE, TUNING, TEST, *(part.name for part in record.parts)]
    for row in record.published:
        if unknown := [name for name in row.values if name not in known]:
            hint = did_you_mean(unknown[0], known)
            raise ConfigError(f"{file}: {row.method} has figures for '{unknown[0]}', which is no part.{hint}")


def _plain(name: str) -> str:
    """A name as it is compared, whatever its letter case and whether it is typed with hyphens or underscores."""
    return name.strip().lower().replace("-", "_")
