"""Runs a benchmark: obtains and reads its data, runs its jobs as an ordinary sweep, and writes the scoreboard."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from hydra.types import RunMode
from omegaconf import DictConfig
from tqdm import tqdm

from gr_runner.benchmarks.answers import with_own_answers
from gr_runner.benchmarks.catalogue import NamedBenchmark
from gr_runner.benchmarks.index import BenchmarkIndex
from gr_runner.benchmarks.jobs import BenchmarkJob, changed_settings, jobs_of, label_of
from gr_runner.benchmarks.questions import BenchmarkQuestions
from gr_runner.benchmarks.reading import conditions_of
from gr_runner.benchmarks.record import TEST, TUNING, WHOLE, Benchmark
from gr_runner.benchmarks.sources import Data, obtain
from gr_runner.config.composing.composer import Composer
from gr_runner.config.composing.overrides import key_of
from gr_runner.config.job import absolute
from gr_runner.errors import ConfigError
from gr_runner.experiments.printing import print_mlflow_hint, short_path
from gr_runner.experiments.sweeps.grid import Grid, grid_of, recognizer_of
from gr_runner.experiments.sweeps.listing import print_dry_run, print_failures
from gr_runner.experiments.sweeps.sweep import Sweep, sweeping
from gr_runner.storage.sweep_index import BENCHMARK_FILE, SWEEP_FILE
from gr_runner.storage.tracking.tracker import Tracker
from gr_runner.tools import console
from gr_runner.tools.files import require_writable
from gr_runner.tools.ownership import require_own_folder

_DEFAULTS = ("hydra/launcher=joblib", "skip_finished=true", "video.episodes=0")


class BenchmarkRun:
    """Making one checks the command, obtains the data and reads them. It runs no job.

    `parts` and `source` are the values of the flags `--parts` and `--source`.
    """

    def __init__(
        self,
        benchmark: NamedBenchmark,
        composer: Composer,
        overrides: Sequence[str],
        parts: str | None = None,
        source: str | None = None,
    ) -> None:
        from gr_runner.benchmarks.scoreboard.writing import require_replaceable_scoreboard

        self._benchmark, self._composer = benchmark, composer
        record, chosen = benchmark.record, benchmark.parts_named(parts)
        self._config = _compose(composer, record, overrides)
        self._names_recognizers = "recognizer" in map(key_of, overrides)
        self._contestants = grid_of(composer, self._config)
        if any(recognizer_of(each.overrides) == "none" for each in self._contestants.jobs):
            raise ConfigError("A benchmark compares recognizers. Name one, or leave out recognizer=none.")
        _require_distinct_labels(self._contestants)
        directory, root = Path(absolute(self._config.hydra.sweep.dir)), Path(absolute(self._config.output_root))
        require_own_folder(directory, [BENCHMARK_FILE], [SWEEP_FILE], "--out")
        require_replaceable_scoreboard(directory)
        require_writable(root, "output_root")

        self._data = data = obtain(benchmark.name, record, chosen, source, root, benchmark.file.parent)
        if data.absent and parts is not None and len(chosen) < len(record.parts):
            raise ConfigError(f"--parts: {data.folder} has no data of {', '.join(data.absent)}. Choose other parts.")
        present = [part for part in chosen if part.name not in data.absent]
        self._conditions = conditions = {
            part.name: conditions_of(benchmark, part, data.folder, data.digests[part.name], root)
            for part in tqdm(present, "Reading", unit="part", leave=False, disable=None)
        }
        self._jobs = list(jobs_of(record, conditions, self._contestants, composer))
        if not self._jobs:
            raise ConfigError(f"{benchmark.name} runs none of these recognizers on these parts. Choose other ones.")
        self._root, self._questions = root, BenchmarkQuestions(benchmark.name, composer, self._config)

    def write_questions(self, folder: Path, command: str) -> int:
        """Writes the questions of all jobs, and returns their number. `command` scores their answers."""
        if swept := self._contestants.swept:
            raise ConfigError(f"--questions writes one set of questions. Give {swept[0]} one value.")
        return self._questions.write(self._jobs, folder, command)

    def execute(self) -> bool:
        """Runs the jobs that have not finished before. Returns whether every job has finished."""
        jobs = with_own_answers(self._jobs, self._questions, self._benchmark.record.parts, self._root)
        grid = Grid([job.request for job in jobs], ["part", *self._contestants.swept])
        sweep = Sweep(self._composer, self._config, grid, f"benchmark: {self._benchmark.name}")
        left_out = {request.folder_name: reason for request, reason in sweep.left_out}
        kept = [job for job in self._jobs if job.request.folder_name not in left_out]
        self._check_fit(left_out)
        if sweep.settings.dry_run:
            print_dry_run(sweep.jobs)
            return not any(job.error for job in sweep.jobs)

        def summarise(directory: Path, tracker: Tracker) -> None:
            self._index(kept).write(directory)
            log_scoreboard(directory, tracker)

        run_id = sweep.execute(summarise)
        failures = print_failures(sweep.jobs)
        if failures < len(sweep.jobs):
            console.say(f"\nScoreboard: {short_path(sweep.directory / 'scoreboard.html')}")
        print_mlflow_hint(sweep.store, run_id)
        return not failures

    def _check_fit(self, left_out: Mapping[str | None, str]) -> None:
        """Refuses a named recognizer that fits no condition, and says why one that fits only some lacks the others.

        `left_out` has the reason for each job that does not fit, by the name of its folder.
        """
        for contestant in self._contestants.jobs:
            if contestant.is_optional or not self._names_recognizers:
                continue
            label = label_of(contestant, self._contestants.swept)
            own = [job for job in self._jobs if job.entry.recognizer == label]
            unfit = [job for job in own if job.request.folder_name in left_out]
            reason = left_out[unfit[0].request.folder_name] if unfit else "Its protocol leaves that recognizer out."
            if len(unfit) == len(own):
                raise ConfigError(f"{label} fits none of these parts of {self._benchmark.name}. {reason}")
            if parts := ", ".join(dict.fromkeys(job.entry.part for job in unfit)):
                console.warn(f"{label} gets no score on {parts}. {reason.splitlines()[0]}")

    def _index(self, jobs: Sequence[BenchmarkJob]) -> BenchmarkIndex:
        return BenchmarkIndex(
            name=self._benchmark.name,
            benchmark=_without_absent_parts(self._benchmark.record, self._data),
            conditions={part: [each.name for each in conditions] for part, conditions in self._conditions.items()},
            entries=[job.entry for job in jobs],
            changed_parts=[*self._data.changed, *self._data.absent],
            changed_settings=changed_settings(self._contestants),
        )


def run_benchmark(
    benchmark: NamedBenchmark, composer: Composer, overrides: Sequence[str], parts: str | None, source: str | None
) -> bool:
    with sweeping():
        return BenchmarkRun(benchmark, composer, overrides, parts, source).execute()


def log_scoreboard(directory: Path, tracker: Tracker) -> None:
    """Writes the scoreboard of the benchmark in a folder, prints it, and logs it to the sweep's own run."""
    from gr_runner.benchmarks.scoreboard.writing import write_scoreboard  # It imports pandas.

    scoreboard = write_scoreboard(directory)
    console.say(f"\n{scoreboard.text}")
    tracker.log_scalars(scoreboard.metrics)
    for path in (*scoreboard.files, directory / BENCHMARK_FILE):
        tracker.log_file(path)


def _compose(composer: Composer, record: Benchmark, overrides: Sequence[str]) -> DictConfig:
    typed = set(map(key_of, overrides))
    defaults = [
        each for each in (*_DEFAULTS, f"recognizer={','.join(record.recognizers)}") if key_of(each) not in typed
    ]
    return composer.compose(composer.rewrite([*defaults, *overrides], multirun=True), RunMode.MULTIRUN)


def _require_distinct_labels(contestants: Grid) -> None:
    options: dict[str, str] = {}
    for contestant in contestants.jobs:
        label, option = label_of(contestant, contestants.swept), recognizer_of(contestant.overrides)
        if options.setdefault(label, option) != option:
            raise ConfigError(
                f"recognizer={options[label]} and recognizer={option} would both be called {label} on the scoreboard. "
                "Leave out recognizer.name, or set each name in the recognizer's own YAML file."
            )


def _without_absent_parts(record: Benchmark, data: Data) -> Benchmark:
    """A source folder that lacks some parts is a smaller benchmark, to which no published mean over parts applies."""
    if not data.absent:
        return record
    gone = {WHOLE, TUNING, TEST, *data.absent}
    published = [
        dataclasses.replace(row, values={name: values for name, values in row.values.items() if name not in gone})
        for row in record.published
    ]
    parts = [part for part in record.parts if part.name not in gone]
    return dataclasses.replace(record, parts=parts, published=[row for row in published if row.values])
