"""The questions of all of a benchmark's jobs, with ids that no two jobs share."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from hydra.types import RunMode
from omegaconf import DictConfig

from gr_runner.benchmarks.jobs import BenchmarkJob
from gr_runner.config.composing.composer import Composer
from gr_runner.config.composing.compositions import overrides_of
from gr_runner.config.composing.overrides import key_of
from gr_runner.data.dataset import Dataset
from gr_runner.errors import ConfigError, UserError
from gr_runner.evaluation.outside.base import ANY_METHOD
from gr_runner.evaluation.problem import Problem
from gr_runner.experiments.resolving import resolve
from gr_runner.experiments.runs.plan import Plan, make_plan
from gr_runner.experiments.sweeps.grid import Grid, JobRequest
from gr_runner.experiments.sweeps.listing import print_failures
from gr_runner.experiments.sweeps.sweep import Sweep
from gr_runner.tools import console
from gr_runner.tools.files import json_digest, slug
from gr_runner.tools.progress import Progress

_TAG_DIGITS = 7  # Two of a hundred parts then share a tag in one benchmark of 50,000.
_SECTIONS_FOR_A_RECOGNIZER = ("recognizer", "assume", "data")
"""A job that only records episodes refuses their keys."""


class BenchmarkQuestions:
    """`config` is that of the whole command, and `name` is the benchmark's."""

    def __init__(self, name: str, composer: Composer, config: DictConfig) -> None:
        self.name, self.composer, self._config = name, composer, config

    def tag_of(self, part: str) -> str:
        """What the ids of a part begin with. It needs no data, so the ids of parts that were not chosen are known."""
        return f"q{json_digest([self.name, part])[:_TAG_DIGITS]}"

    def as_asked(self, job: BenchmarkJob, problem: Problem) -> Problem:
        """The job's problem with the ids that the benchmark gives it, since two jobs may score the same episodes."""
        key = json_digest([problem.key, self.name, job.entry.part, job.entry.condition])
        tag = self.tag_of(job.entry.part)
        return dataclasses.replace(problem, read_queries=lambda: problem.queries, fold=None, key=key, tag=tag)

    def problems_of(self, jobs: Sequence[BenchmarkJob]) -> list[list[Problem]]:
        """The problems of each job. Episodes that the jobs would record are recorded first."""
        plans = [self._plan(job) for job in Progress(jobs, "Making the questions")]
        unrecorded = [(job, plan) for job, plan in zip(jobs, plans, strict=True) if not plan.problems]
        for (_, plan), run in zip(unrecorded, self._record(unrecorded) if unrecorded else (), strict=True):
            plan.problems = plan.problems_in(Dataset(run).seen_by(plan.observer))
        return [plan.problems for plan in plans]

    def _plan(self, job: BenchmarkJob) -> Plan:
        overrides = [*_without(job, ["recognizer"]), *self.composer.rewrite(ANY_METHOD)]
        try:
            return make_plan(resolve(self.composer, self.composer.compose(overrides)))
        except UserError as error:
            raise UserError(f"{self.name}, part {job.entry.part}: {error}") from None

    def _record(self, jobs: Sequence[tuple[BenchmarkJob, Plan]]) -> list[Path]:
        """Runs the jobs without a recognizer, unless they have been run so before. Returns their folders."""
        settings = jobs[0][1].settings
        if settings.dry_run:
            raise ConfigError(f"The questions of {self.name} need its episodes to be recorded. Leave out dry_run.")
        console.say(f"The questions of {self.name} need its episodes, so its jobs first run without a recognizer.")
        requests = []
        for job, _ in jobs:
            overrides = _without(job, _SECTIONS_FOR_A_RECOGNIZER)
            name = f"{job.entry.part} {job.entry.condition}".strip()
            requests.append(JobRequest(overrides, name, folder_name=json_digest([name, overrides])))
        config = self.composer.compose(overrides_of(self._config, "hydra"), RunMode.MULTIRUN)
        config.hydra.sweep.dir = str(settings.output_root / "sweeps" / f"{slug(self.name)}-episodes")
        sweep = Sweep(self.composer, config, Grid(requests, ["part"]), f"episodes: {self.name}")
        sweep.execute(summarise=lambda directory, tracker: None)
        print_failures(failures := sweep.failures(), len(sweep.jobs))
        if failures:
            raise UserError(f"Some episodes of {self.name} were not recorded. Choose other --parts, or try again.")
        return [job.directory for job in sweep.jobs]


def _without(job: BenchmarkJob, sections: Sequence[str]) -> list[str]:
    """The job's overrides, without a recognizer and without the keys of these sections."""
    return ["recognizer=none", *(each for each in job.request.overrides if key_of(each).split(".")[0] not in sections)]
