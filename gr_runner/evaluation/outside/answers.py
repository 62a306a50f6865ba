"""`recognizer=answers`: a file of answers to the questions that `gr-runner questions` wrote."""

import functools
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from gr_runner.data.readers.goals import listed
from gr_runner.evaluation.outside.answer_table import Responses, anonymous, match_answers, read_answer_table
from gr_runner.evaluation.outside.base import OutsideMethod, Replies
from gr_runner.evaluation.outside.questions import candidate_names
from gr_runner.evaluation.problem import Problem, Queries
from gr_runner.evaluation.scored_queries import ScoredQueries


class AnswerFile(OutsideMethod):
    """If the file names several people, a question's credit is the mean of theirs, and its scores are their shares.

    Attributes:
        probabilities: Is set by a benchmark, whose jobs each get a share of one file. It says whether the scores of
            that whole file are probabilities. A share may answer nothing.
    """

    path: str
    probabilities: bool | None = None

    is_timed: ClassVar[bool] = False

    @functools.cached_property
    def table(self) -> pd.DataFrame:
        """The file is read once, as the run is planned, so that an edit during a long training changes nothing."""
        return read_answer_table(Path(self.path), may_be_empty=self.probabilities is not None)

    def gives_probabilities(self, is_distribution: np.ndarray) -> bool:
        if self.probabilities is None:
            return super().gives_probabilities(is_distribution)
        return bool(self.probabilities and is_distribution.all())

    def check(self, problems: Sequence[Problem]) -> None:
        table = self.table
        if problems:
            match_answers(table, problems, may_be_empty=self.probabilities is not None)

    def answers_to_keep(self) -> pd.DataFrame:
        return anonymous(self.table)

    def reply(self, problems: Sequence[Problem], folder: Path) -> list[Replies]:
        name, is_share = Path(self.path).name, self.probabilities is not None
        matched, warnings = match_answers(self.table, problems, may_be_empty=is_share), []
        are_several = self.table["person"].nunique() > 1
        counts = np.concatenate([(responses.scores > -np.inf).sum(axis=1) for responses in matched])
        if are_several and (empty := (counts == 0).sum()):
            warnings.append(f"Empty answers in {name}, which earn nothing: {empty:,} of the people's {len(counts):,}.")
        if "score" not in self.table and counts.any() and (counts != 1).all():
            fix = "If the file has scores, name their column score."
            warnings.append(f"Every answer in {name} is a tie of several goals. {fix}")
        if not is_share and (unnamed := _unnamed_candidates(matched, problems)):  # A benchmark fixes the candidates.
            fix = "If the questions were written with assume.goals, give that key here too."
            warnings.append(f"No answer in {name} names {listed(unnamed)}. {fix}")
        replies_of = _mean_of_people if are_several else _only_responses
        return [replies_of(each, problem.queries, warnings) for each, problem in zip(matched, problems, strict=True)]


def _unnamed_candidates(matched: Sequence[Responses], problems: Sequence[Problem]) -> list[str]:
    """Ids do not depend on the candidates, so these are the only sign that the questions had fewer."""
    if len({tuple(problem.setup.candidates.goals) for problem in problems}) > 1:  # Problem files list their own.
        return []
    columns = np.vstack([responses.scores for responses in matched]).T
    return list(compress(candidate_names(problems[0]), (np.isneginf(column).all() for column in columns)))


def _only_responses(responses: Responses, queries: Queries, warnings: Sequence[str]) -> Replies:
    scores = np.full(queries.is_candidate.shape, -np.inf)
    scores[responses.rows] = responses.scores
    return Replies(scores, warnings=warnings)


def _mean_of_people(responses: Responses, queries: Queries, warnings: Sequence[str]) -> Replies:
    """A question's credit is the mean of its people's, and never that of their vote."""
    shares, rows = np.zeros(queries.is_candidate.shape), responses.rows
    np.add.at(shares, rows, responses.shares)
    people = np.maximum(np.bincount(rows, minlength=len(queries)), 1)
    shares /= people[:, None]
    scores = np.where(queries.is_candidate[rows], responses.scores, np.nan)
    top_3 = np.bincount(rows, ScoredQueries(scores, queries.truth[rows], responses.is_empty).top_3, len(queries))
    return Replies(np.where(shares > 0, shares, -np.inf), shares=shares, top_3=top_3 / people, warnings=warnings)
