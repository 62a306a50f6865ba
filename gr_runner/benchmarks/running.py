"""Runs a benchmark: obtains and reads its data, runs its jobs as an ordinary sweep, and writes the scoreboard."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from gr_runner.benchmarks.catalogue import NamedBenchmark
from gr_runner.benchmarks.index import BenchmarkIndex
from gr_runner.benchmarks.jobs import (
    BenchmarkJob,
    changed_settings,
    check_without_data,
    compose_command,
    jobs_of,
    label_of,
)
from gr_runner.benchmarks.questions import BenchmarkQuestions
from gr_runner.benchmarks.reading import conditions_of
from gr_runner.benchmarks.record import TEST, TUNING, WHOLE, Benchmark
from gr_runner.benchmarks.scoreboard.writing import remove_scoreboard, require_replaceable_scoreboard, write_scoreboard
from gr_runner.benchmarks.sources import obtain
from gr_runner.config.composing.composer import Composer, explained
from gr_runner.config.composing.overrides import key_of
from gr_runner.config.job import absolute
from gr_runner.errors import ConfigError
from gr_runner.evaluation.outside.question_folder import QUESTIONS, README, FolderOptions, write_questions
from gr_runner.experiments.printing import print_mlflow_hint, short_path
from gr_runner.experiments.sweeps.grid import Grid
from gr_runner.experiments.sweeps.listing import print_dry_run, print_failures
from gr_runner.experiments.sweeps.sweep import Sweep, sweeping
from gr_runner.storage.layout import require_free_for_sweep
from gr_runner.storage.record import RECORD_FILE
from gr_runner.storage.sweep_index import BENCHMARK_FILE, SWEEP_FILE
from gr_runner.storage.tracking.tracker import Tracker
from gr_runner.tools import console
from gr_runner.tools.files import require_writable
from gr_runner.tools.ownership import WrittenFiles, require_own_folder
from gr_runner.tools.progress import Progress


class BenchmarkRun:
    """One command, which is made and used inside `sweeping`. Whatever needs no data is checked before they are fetched.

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
        self._benchmark, self._composer, self._source = benchmark, composer, source
        self._parts = benchmark.parts_named(parts)
        self._config, self._contestants = compose_command(composer, benchmark.record, overrides)
        self._names_recognizers = "recognizer" in map(key_of, overrides)
        self._names_parts = parts is not None and len(self._parts) < len(benchmark.record.parts)
        with explained():
            self._directory = Path(absolute(self._config.hydra.sweep.dir))
            self._root = Path(absolute(self._config.output_root))
        _require_creatable(self._root, "output_root")
        self._questions = BenchmarkQuestions(benchmark, composer, self._config, self._root)

    def write_questions(self, folder: Path, command: str) -> int:
        """Writes the questions of all jobs, and returns their number. `command` scores their answers."""
        if swept := self._contestants.swept:
            raise ConfigError(f"--questions writes one set of questions. Give {swept[0]} one value.")
        if any((folder / name).exists() for name in (RECORD_FILE, SWEEP_FILE)):
            raise ConfigError(f"--questions {folder} is the folder of a run, which holds the answers. Choose another.")
        _require_creatable(folder.absolute(), "--questions")
        WrittenFiles(folder, "questions", "choose another folder").require_replaceable([README, QUESTIONS])
        check_without_data(self._composer, self._contestants, builds_recognizers=False)
        jobs, _ = self._read()
        return write_questions(self._questions.asked(jobs), folder, FolderOptions(), command)

    def execute(self) -> Sweep:
        """Runs the jobs that have not finished before."""
        directory = self._directory
        _require_creatable(directory, "--out")
        require_own_folder(directory, [BENCHMARK_FILE], [SWEEP_FILE], "--out")
        require_free_for_sweep(directory, [])
        require_replaceable_scoreboard(directory)
        # The conditions of a user's benchmark may supply keys without which a recognizer cannot be built.
        check_without_data(self._composer, self._contestants, builds_recognizers=self._benchmark.is_built_in)
        jobs, index = self._read()
        jobs = self._questions.with_own_answers(jobs)
        grid = Grid([job.request for job in jobs], ["part", *self._contestants.swept])
        sweep = Sweep(self._composer, self._config, grid, f"benchmark: {index.name}")
        left_out = {request.folder_name: reason for request, reason in sweep.left_out}
        self._check_fit(jobs, left_out)
        if sweep.settings.dry_run:
            print_dry_run(sweep.jobs)
            return sweep

        def begin() -> None:
            """An earlier command's scoreboard must not pass for this one's, if this one fails or is stopped."""
            remove_scoreboard(directory)
            entries = [job.entry for job in jobs if job.request.folder_name not in left_out]
            dataclasses.replace(index, entries=entries).write(directory)

        run_id = sweep.execute(log_scoreboard, begin)
        print_failures(failures := sweep.failures(), len(sweep.jobs))
        if len(failures) < len(sweep.jobs):
            console.say(f"\nScoreboard: {short_path(directory / 'scoreboard.html')}")
        print_mlflow_hint(sweep.store, run_id)
        return sweep

    def _read(self) -> tuple[list[BenchmarkJob], BenchmarkIndex]:
        """Obtains and reads the data. The index has no entries, since it is not yet known which jobs fit."""
        benchmark, record = self._benchmark, self._benchmark.record
        data = obtain(benchmark.name, record, self._parts, self._source, self._root, benchmark.file.parent)
        if data.absent and self._names_parts:
            raise ConfigError(f"--parts: {data.folder} has no data of {', '.join(data.absent)}. Choose other parts.")
        present = [part for part in self._parts if part.name not in data.absent]
        conditions = {
            part.name: conditions_of(benchmark, part, data.folder, data.digests[part.name], self._root)
            for part in Progress(present, "Reading", unit="part")
        }
        if not (jobs := list(jobs_of(record, conditions, self._contestants, self._composer))):
            raise ConfigError(f"{benchmark.name} runs none of these recognizers on these parts. Choose other ones.")
        return jobs, BenchmarkIndex(
            name=benchmark.name,
            benchmark=_without_parts(record, data.absent) if data.absent else record,
            conditions={part: [each.name for each in of_part] for part, of_part in conditions.items()},
            entries=[],
            changed_parts=[*data.changed, *data.absent],
            changed_settings=changed_settings(self._contestants),
        )

    def _check_fit(self, jobs: Sequence[BenchmarkJob], left_out: Mapping[str | None, str]) -> None:
        """Refuses a named recognizer that fits no condition, and says why one that fits only some lacks the others.

        `left_out` has the reason for each job that does not fit, by the name of its folder.
        """
        for contestant in self._contestants.jobs:
            if contestant.is_optional or not self._names_recognizers:
                continue
            label = label_of(contestant, self._contestants.swept, self._composer)
            own = [job for job in jobs if job.entry.recognizer == label]
            unfit = [job for job in own if job.request.folder_name in left_out]
            reason = left_out[unfit[0].request.folder_name] if unfit else "Its protocol leaves that recognizer out."
            if len(unfit) == len(own):
                raise ConfigError(f"{label} fits none of these parts of {self._benchmark.name}. {reason}")
            if parts := ", ".join(dict.fromkeys(job.entry.part for job in unfit)):
                console.warn(f"{label} gets no score on {parts}. {reason.splitlines()[0]}")


def run_benchmark(
    benchmark: NamedBenchmark, composer: Composer, overrides: Sequence[str], parts: str | None, source: str | None
) -> Sweep:
    with sweeping():
        return BenchmarkRun(benchmark, composer, overrides, parts, source).execute()


def log_scoreboard(directory: Path, tracker: Tracker) -> None:
    """Writes the scoreboard of the benchmark in a folder, prints it, and logs it to the sweep's own run."""
    scoreboard = write_scoreboard(directory)
    console.say(f"\n{scoreboard.text}")
    tracker.log_scalars(scoreboard.metrics)
    for path in (*scoreboard.files, directory / BENCHMARK_FILE):
        tracker.log_file(path)


def _require_creatable(folder: Path, key: str) -> None:
    """Tries the nearest path that exists, so that a command that is refused later leaves no empty folder."""
    require_writable(next(filter(os.path.lexists, (folder, *folder.parents))), key)


def _without_parts(record: Benchmark, absent: Sequence[str]) -> Benchmark:
    """A source folder that lacks some parts is a smaller benchmark, to which no published mean over parts applies."""
    gone = {WHOLE, TUNING, TEST, *absent}
    published = [
        dataclasses.replace(row, values={name: values for name, values in row.values.items() if name not in gone})
        for row in record.published
    ]
    parts = [part for part in record.parts if part.name not in gone]
    return dataclasses.replace(record, parts=parts, published=[row for row in published if row.values])
