"""Checks one file of answers against the questions of a whole benchmark, and gives each job its share of the file."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from gr_runner.benchmarks.jobs import BenchmarkJob
from gr_runner.benchmarks.questions import BenchmarkQuestions
from gr_runner.benchmarks.record import Part, setting
from gr_runner.config.composing.composer import explained
from gr_runner.config.composing.overrides import key_of
from gr_runner.config.job import absolute
from gr_runner.evaluation.outside.answer_table import anonymous, match_answers, read_answer_table, refuse_rows
from gr_runner.evaluation.outside.base import warning_if_mostly_probabilities
from gr_runner.evaluation.outside.questions import question_ids
from gr_runner.recognition.prepared import are_distributions
from gr_runner.storage.layout import ANSWERS_FOLDER
from gr_runner.storage.provenance.listed_files import ANSWERS_KEY, scores_answer_file
from gr_runner.tools import console
from gr_runner.tools.files import json_digest, replacing

_KEYS_OF_THE_FILE = ("recognizer", ANSWERS_KEY)


def with_own_answers(
    jobs: Sequence[BenchmarkJob], questions: BenchmarkQuestions, parts: Sequence[Part], root: Path
) -> list[BenchmarkJob]:
    """The jobs, in which those that score answers name a file of their own. `parts` are all the benchmark's."""

    @functools.cache
    def answer_file(*overrides: str) -> Path | None:
        """The user's own YAML file may also choose the class of `recognizer=answers`, and give the path."""
        recognizer = questions.composer.compose(overrides).recognizer
        with explained():
            path = recognizer.get("path") if scores_answer_file(recognizer) else None
        return None if path is None else Path(absolute(str(path)))

    by_contestant = defaultdict(list)
    for job in jobs:
        if path := answer_file(*(each for each in job.request.overrides if key_of(each) in _KEYS_OF_THE_FILE)):
            by_contestant[path, job.entry.recognizer, job.entry.recognizer_seed].append(job)
    changed = {}
    for (path, *_), own in by_contestant.items():
        for job, settings in zip(own, _share_out(path, own, questions, parts, root), strict=True):
            kept = [each for each in job.request.overrides if key_of(each) != ANSWERS_KEY]
            changed[job.entry] = job._replace(request=job.request._replace(overrides=[*kept, *settings]))
    return [changed.get(job.entry, job) for job in jobs]


def _share_out(
    path: Path, jobs: Sequence[BenchmarkJob], questions: BenchmarkQuestions, parts: Sequence[Part], root: Path
) -> list[list[str]]:
    """Writes each job's answers under the ids that the job itself uses. Returns the overrides that name them."""
    table = read_answer_table(path)
    tags = table["id"].str.partition("-")[0]
    is_known = tags.isin([questions.tag_of(part.name) for part in parts]).to_numpy()
    advice = f"Answer those of `gr-runner benchmark {questions.name} --questions DIR`."
    refuse_rows(table, ~is_known, "id", f"is no question of {questions.name}. {advice}")
    answers = anonymous(table)
    are_probabilities = _are_probabilities(answers)

    problems = questions.problems_of(jobs)
    asked = [[questions.as_asked(job, each) for each in own] for job, own in zip(jobs, problems, strict=True)]
    is_chosen = tags.isin([own[0].tag for own in asked]).to_numpy()
    match_answers(table[is_chosen].reset_index(drop=True), [each for own in asked for each in own], may_be_empty=True)
    if not is_chosen.all():
        console.say(f"{path.name} also answers parts that are not scored here. Those answers are left out.")
    answered = set(tags[table["goal"] != ""])
    if unanswered := dict.fromkeys(job.entry.part for job in jobs if questions.tag_of(job.entry.part) not in answered):
        console.warn(f"{path.name} has no answer to these parts, so all their queries fail: {', '.join(unanswered)}.")

    rows_of, settings = answers.groupby("id").indices, []
    for own, as_asked in zip(problems, asked, strict=True):
        own_ids, asked_ids = ([id_ for each in some for id_ in question_ids(each)] for some in (own, as_asked))
        share = answers.iloc[[row for each in asked_ids for row in rows_of.get(each, ())]]
        share = share.assign(id=share["id"].map(dict(zip(asked_ids, own_ids, strict=True))))
        file = _saved(share if len(share) else pd.DataFrame({"id": own_ids[:1], "goal": ""}), root)
        settings.append([f"++{setting(ANSWERS_KEY, file)}", f"++recognizer.probabilities={are_probabilities}"])
    return settings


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
