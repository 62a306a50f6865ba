"""The problem: the one record that scoring works on, wherever the queries came from."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from gr_runner.evaluation.queries import Queries
from gr_runner.recognition.setup import ProblemSetup


@dataclass(frozen=True)
class Problem:
    """A domain, its candidates and what may be learnt from, with the queries that one prepared recognizer answers.

    A run has one problem or several, and no episode is in two of them.

    Attributes:
        read_queries: Gives `queries`. It is called late, since the checks before a run need only `setup`.
        fold: The number of the fold that the queries are, under `data.folds`.
        name: The `problem` that its episodes name, if they do and the recognizer learns from episodes.
        key: The secret from which the ids of questions are hashed. It is the same for all problems of a run.
        tag: In a benchmark, what the ids of the questions begin with. Otherwise that is hashed from `key`.
    """

    setup: ProblemSetup
    read_queries: Callable[[], Queries]
    fold: int | None = None
    name: str | None = None
    key: str = ""
    tag: str = ""

    @property
    def may_hold_other_answers(self) -> bool:
        """Whether its episodes to learn from may be ones that another problem of the run asks about."""
        return self.fold is not None or self.name is not None

    @functools.cached_property
    def queries(self) -> Queries:
        return self.read_queries()
