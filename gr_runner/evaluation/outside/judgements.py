"""Reads `data.judgements`: people's answers to some of a run's questions, each as a distribution over the goals."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from gr_runner.data.readers.tables.table import MISSING
from gr_runner.errors import ConfigError
from gr_runner.evaluation.outside.answer_table import (
    Responses,
    anonymous,
    match_answers,
    read_answer_table,
    refuse_rows,
)
from gr_runner.evaluation.problem import Problem
from gr_runner.tools.files import json_digest


class Judgements:
    """The file is read once, as the run is planned, so that an edit during a long training changes nothing.

    Attributes:
        anonymous: The table with numbers in place of people's names. It is all that a run keeps of the file.
        digest: Of `anonymous`, so that a run's copy counts as the same judgements as the user's file.
    """

    def __init__(self, path: Path) -> None:
        if not os.path.isfile(path):
            raise ConfigError(f"data.judgements={path} is no file. Give one table that holds all people's answers.")
        self._table = table = read_answer_table(path)
        _check_scores(table)
        self.anonymous = anonymous(table)
        table["person"] = self.anonymous["person"]
        self.digest = json_digest(self.anonymous.to_csv(index=False))

    def of(self, problems: Sequence[Problem]) -> list[Responses]:
        """The responses that are not empty, with probabilities as their scores. Refuses a table that does not fit."""
        judged = []
        for responses in match_answers(self._table, problems):
            kept = ~responses.is_empty
            weights = np.maximum(responses.scores[kept], 0) if "score" in self._table else responses.shares[kept]
            weights /= weights.max(axis=1, keepdims=True)  # The sum of huge scores would overflow.
            weights /= weights.sum(axis=1, keepdims=True)
            judged.append(Responses(responses.rows[kept], responses.people[kept], weights))
        return judged

    def warnings(self, judged: Sequence[Responses]) -> list[str]:
        """`judged` is what `of` gave."""
        answers, warnings = len(self._table.drop_duplicates(["id", "person"])), []
        if empty := answers - sum(len(each.rows) for each in judged):
            warnings.append(f"Empty answers in data.judgements, which are left out: {empty:,} of {answers:,}.")
        if "score" not in self._table and all((each.scores < 1).all() for each in judged):
            warnings.append(
                "Every answer in data.judgements is a tie. If the file has scores, name their column score."
            )
        return warnings


def _check_scores(table: pd.DataFrame) -> None:
    """Removes percent signs from the table, and refuses scores that cannot be scaled."""
    if "score" not in table or not (has_score := ~table["score"].isin(MISSING).to_numpy()).any():
        return
    if table["score"][has_score].str.endswith("%").all():  # Beside plain numbers, 25% might mean 25 or 0.25.
        table["score"] = table["score"].str.rstrip("%").str.rstrip()
    scores = anonymous(table)["score"].to_numpy()
    negative = "is negative. People's scores are scaled to sum to 1, so give ratings or percentages from 0 up."
    refuse_rows(table, scores < 0, "score", negative)
    highest = table.assign(score=scores).groupby(["id", "person"])["score"].transform("max").to_numpy()
    all_zero = "has an answer whose scores are all 0. Remove its rows, or give equal scores above 0 for a tie."
    refuse_rows(table, highest == 0, "id", all_zero)
