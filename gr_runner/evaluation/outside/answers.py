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
from gr_runner.evaluation.problem import Problem
from gr_runner.evaluation.queries import Queries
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
        return read_answer_table(Path(self.path), may_be_empty=self._is_share)

    @property
    def _is_share(self) -> bool:
        return self.probabilities is not None

    def gives_probabilities(self, is_distribution: np.ndarray) -> bool:
        if self._is_share:
            return bool(self.probabilities and is_distribution.all())
        return super().gives_probabilities(is_distribution)

    def check(self, problems: Sequence[Problem]) -> None:
        table = self.table
        if problems:
            match_answers(table, problems, may_be_empty=self._is_share)

    def answers_to_keep(self) -> pd.DataFrame:
        return anonymous(self.table)

    def reply(self, problems: Sequence[Problem], folder: Path) -> list[Replies]:
        matched = match_answers(self.table, problems, may_be_empty=self._is_share)
        are_several = len({person for responses in matched for person in responses.people}) > 1
        replies_of = _mean_of_people if are_several else _only_responses
        warnings = [*self._warnings(matched, are_several), *self._unnamed_candidates(matched, problems)]
        return [replies_of(each, problem.queries, warnings) for each, problem in zip(matched, problems, strict=True)]

    def _warnings(self, matched: Sequence[Responses], are_several: bool) -> list[str]:
        name, warnings = Path(self.path).name, []
        goals_named = np.concatenate([(responses.scores > -np.inf).sum(axis=1) for responses in matched])
        if are_several and not goals_named.all():
            empty = (goals_named == 0).sum()
            warnings.append(
                f"Empty answers in {name}, which earn nothing: {empty:,} of the people's {len(goals_named):,}."
            )
        if "score" not in self.table and goals_named.any() and (goals_named != 1).all():
            warnings.append(
                f"Every answer in {name} is a tie of several goals. If the file has scores, name their column score."
            )
        return warnings

    def _unnamed_candidates(self, matched: Sequence[Responses], problems: Sequence[Problem]) -> list[str]:
        """Ids do not depend on the candidates, so this is the only sign that the questions had fewer."""
        # Problem files list their own candidates, and a benchmark fixes them.
        if self._is_share or len({tuple(problem.setup.candidates.goals) for problem in problems}) > 1:
            return []
        columns = np.vstack([responses.scores for responses in matched]).T
        unnamed = list(compress(candidate_names(problems[0]), (np.isneginf(column).all() for column in columns)))
        fix = "If the questions were written with assume.goals, give that key here too."
        return [f"No answer in {Path(self.path).name} names {listed(unnamed)}. {fix}"] if unnamed else []


def _only_responses(responses: Responses, queries: Queries, warnings: Sequence[str]) -> Replies:
    scores = np.full((len(queries), responses.scores.shape[1]), -np.inf)
    scores[responses.rows] = responses.scores
    return Replies(scores, warnings=warnings)


def _mean_of_people(responses: Responses, queries: Queries, warnings: Sequence[str]) -> Replies:
    shares = np.zeros((len(queries), responses.scores.shape[1]))
    np.add.at(shares, responses.rows, responses.shares)
    people = np.maximum(np.bincount(responses.rows, minlength=len(queries)), 1)
    shares /= people[:, None]
    allowed = queries.allowed(queries.episodes[responses.rows])
    scores = responses.scores if allowed is None else np.where(allowed, responses.scores, np.nan)
    each_top_3 = ScoredQueries(scores, queries.truth[responses.rows], responses.is_empty).top_3
    top_3 = np.bincount(responses.rows, each_top_3, len(queries)) / people
    return Replies(np.where(shares > 0, shares, -np.inf), shares=shares, top_3=top_3, warnings=warnings)
