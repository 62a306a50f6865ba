"""The questions of all of a benchmark's jobs, with ids that no two jobs share, and each job's share of the answers."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from hydra.types import RunMode
from omegaconf import DictConfig

from gr_runner.benchmarks.catalogue import NamedBenchmark
from gr_runner.benchmarks.jobs import BenchmarkJob
from gr_runner.benchmarks.record import setting
from gr_runner.config.composing.composer import Composer, explained
from gr_runner.config.composing.compositions import overrides_of
from gr_runner.config.composing.overrides import key_of
from gr_runner.config.job import absolute
from gr_runner.data.dataset import Dataset
from gr_runner.errors import ConfigError, UserError, blaming
from gr_runner.evaluation.outside.answer_table import anonymous, match_answers, read_answer_table, refuse_rows
from gr_runner.evaluation.outside.base import ANY_METHOD, warning_if_mostly_probabilities
from gr_runner.evaluation.outside.questions import question_ids
from gr_runner.evaluation.problem import Problem
from gr_runner.experiments.resolving import resolve
from gr_runner.experiments.runs.plan import Plan, make_plan
from gr_runner.experiments.sweeps.grid import Grid, JobRequest
from gr_runner.experiments.sweeps.listing import print_failures
from gr_runner.experiments.sweeps.sweep import Sweep
from gr_runner.recognition.prepared import are_distributions
from gr_runner.storage.layout import ANSWERS_FOLDER
from gr_runner.storage.provenance.listed_files import ANSWERS_KEY, scores_answer_file
from gr_runner.tools import console
from gr_runner.tools.files import json_digest, replacing, slug
from gr_runner.tools.progress import Progress

_TAG_DIGITS = 7  # Two of a hundred parts then share a tag in one benchmark of 50,000.
_SECTIONS_FOR_A_RECOGNIZER = ("recognizer", "assume", "data")
"""A job that only records episodes refuses their keys."""
_KEYS_OF_THE_FILE = ("recognizer", ANSWERS_KEY)


class BenchmarkQuestions:
    """`config` is that of the whole command, and `root` is its output root."""

    def __init__(self, benchmark: NamedBenchmark, composer: Composer, config: DictConfig, root: Path) -> None:
        self._name, self._composer, self._config, self._root = benchmark.name, composer, config, root
        self._tags = {
            part.name: f"q{json_digest([self._name, part.name])[:_TAG_DIGITS]}" for part in benchmark.record.parts
        }
        """What the ids of each part begin with. That needs no data, so it is known for parts that were not chosen."""

    def asked(self, jobs: Sequence[BenchmarkJob]) -> list[Problem]:
        by_job = zip(jobs, self._problems_of(jobs), strict=True)
        return [self._as_asked(job, problem) for job, problems in by_job for problem in problems]

    def with_own_answers(self, jobs: Sequence[BenchmarkJob]) -> list[BenchmarkJob]:
        """The jobs, in which those that score a file of answers name their own share of that file."""
        by_contestant, answer_file = defaultdict(list), functools.cache(self._answer_file)
        for job in jobs:
            if path := answer_file(*(each for each in job.request.overrides if key_of(each) in _KEYS_OF_THE_FILE)):
                by_contestant[path, job.entry.recognizer, job.entry.recognizer_seed].append(job)
        changed = {job.entry: job for (path, *_), own in by_contestant.items() for job in self._share_out(path, own)}
        return [changed.get(job.entry, job) for job in jobs]

    def _answer_file(self, *overrides: str) -> Path | None:
        """The user's own YAML file may also choose the class of `recognizer=answers`, and give the path."""
        recognizer = self._composer.compose(overrides).recognizer
        with explained():
            path = recognizer.get("path") if scores_answer_file(recognizer) else None
        return None if path is None else Path(absolute(str(path)))

    def _share_out(self, path: Path, jobs: Sequence[BenchmarkJob]) -> Iterator[BenchmarkJob]:
        """Checks the file, and writes each job's answers under the ids that the job itself uses."""
        table, chosen = read_answer_table(path), {job.entry.part: self._tags[job.entry.part] for job in jobs}
        tags, advice = table["id"].str.partition("-")[0], f"`gr-runner benchmark {self._name} --questions DIR`"
        is_known, is_chosen = (tags.isin(some.values()).to_numpy() for some in (self._tags, chosen))
        refuse_rows(table, ~is_known, "id", f"is no question of {self._name}. Answer those of {advice}.")
        answers = anonymous(table)
        probabilities = f"++recognizer.probabilities={_are_probabilities(answers)}"

        problems = self._problems_of(jobs)
        asked = [[self._as_asked(job, each) for each in own] for job, own in zip(jobs, problems, strict=True)]
        match_answers(table[is_chosen].reset_index(drop=True), list(chain(*asked)), may_be_empty=True)
        if not is_chosen.all():
            console.say(f"{path.name} also answers parts that are not scored here. Those answers are left out.")
        answered = set(tags[table["goal"] != ""])
        if unanswered := ", ".join(part for part, tag in chosen.items() if tag not in answered):
            console.warn(f"{path.name} has no answer to these parts, so all their queries fail: {unanswered}.")

        rows_of = answers.groupby("id").indices
        for job, own, as_asked in zip(jobs, problems, asked, strict=True):
            own_ids, asked_ids = ([id_ for each in some for id_ in question_ids(each)] for some in (own, as_asked))
            share = answers.iloc[[row for each in asked_ids for row in rows_of.get(each, ())]]
            share = share.assign(id=share["id"].map(dict(zip(asked_ids, own_ids, strict=True))))
            file = _saved(share if len(share) else pd.DataFrame({"id": own_ids[:1], "goal": ""}), self._root)
            overrides = [each for each in job.request.overrides if key_of(each) != ANSWERS_KEY]
            overrides += [f"++{setting(ANSWERS_KEY, file)}", probabilities]
            yield job._replace(request=job.request._replace(overrides=overrides))

    def _as_asked(self, job: BenchmarkJob, problem: Problem) -> Problem:
        """The job's problem with the ids that the benchmark gives it, since two jobs may score the same episodes."""
        key = json_digest([problem.key, self._name, job.entry.part, job.entry.condition])
        tag = self._tags[job.entry.part]
        return dataclasses.replace(problem, read_queries=lambda: problem.queries, fold=None, key=key, tag=tag)

    def _problems_of(self, jobs: Sequence[BenchmarkJob]) -> list[list[Problem]]:
        """The problems of each job. Episodes that the jobs would record are recorded first."""
        plans = []
        for job in Progress(jobs, "Making the questions"):
            overrides = [*_without(job, ["recognizer"]), *self._composer.rewrite(ANY_METHOD)]
            with blaming(f"{self._name}, part {job.entry.part}"):
                plans.append(make_plan(resolve(self._composer, self._composer.compose(overrides))))
        if unrecorded := [(job, plan) for job, plan in zip(jobs, plans, strict=True) if not plan.problems]:
            for (_, plan), run in zip(unrecorded, self._record(unrecorded), strict=True):
                plan.problems = plan.problems_in(Dataset(run).seen_by(plan.observer))
        return [plan.problems for plan in plans]

    def _record(self, jobs: Sequence[tuple[BenchmarkJob, Plan]]) -> list[Path]:
        """Runs the jobs without a recognizer, unless they have been run so before. Returns their folders."""
        settings = jobs[0][1].settings
        if settings.dry_run:
            raise ConfigError(f"The questions of {self._name} need its episodes to be recorded. Leave out dry_run.")
        console.say(f"The questions of {self._name} need its episodes, so its jobs first run without a recognizer.")
        requests = []
        for job, _ in jobs:
            overrides = _without(job, _SECTIONS_FOR_A_RECOGNIZER)
            name = f"{job.entry.part} {job.entry.condition}".strip()
            requests.append(JobRequest(overrides, name, folder_name=json_digest([name, overrides])))
        config = self._composer.compose(overrides_of(self._config, "hydra"), RunMode.MULTIRUN)
        config.hydra.sweep.dir = str(settings.output_root / "sweeps" / f"{slug(self._name)}-episodes")
        sweep = Sweep(self._composer, config, Grid(requests, ["part"]), f"episodes: {self._name}")
        sweep.execute(summarise=lambda directory, tracker: None)
        print_failures(failures := sweep.failures(), len(sweep.jobs))
        if failures:
            raise UserError(f"Some episodes of {self._name} were not recorded. Choose other --parts, or try again.")
        return [job.directory for job in sweep.jobs]


def _without(job: BenchmarkJob, sections: Sequence[str]) -> list[str]:
    """The job's overrides, without a recognizer and without the keys of these sections."""
    return ["recognizer=none", *(each for each in job.request.overrides if key_of(each).split(".")[0] not in sections)]


def _are_probabilities(answers: pd.DataFrame) -> bool:
    """Judges the whole file, so that the verdict is the same for every part and for every choice of parts."""
    if "score" not in answers or answers["person"].nunique() > 1:
        return False
    scored = answers[answers["score"] > -np.inf]
    # The sums of a question's negative and positive scores form a distribution exactly if all its scores do.
    signed = pd.DataFrame({"negative": scored["score"].clip(upper=0), "positive": scored["score"].clip(lower=0)})
    is_distribution = are_distributions(signed.groupby(scored["id"]).sum().to_numpy())
    for warning in warning_if_mostly_probabilities(is_distribution):
        console.warn(warning)
    return bool(is_distribution.any() and is_distribution.all())


def _saved(share: pd.DataFrame, root: Path) -> Path:
    """The file is named by its content, so a job is run again only if its own answers have changed."""
    file = root / ANSWERS_FOLDER / f"{json_digest(share.to_csv(index=False))}.parquet"
    file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file) as scratch:
        share.to_parquet(scratch, index=False)
    return file
