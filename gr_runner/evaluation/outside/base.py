"""The base class of methods that answer from outside this program, such as a table of answers or another program."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from gr_runner.config.base import Seed, Settings, build
from gr_runner.errors import ConfigError
from gr_runner.evaluation.problem import Problem
from gr_runner.recognition.plan import RecognizerPlan
from gr_runner.recognition.reads import EVERYTHING, SIMULATOR, Reads, checked_reads
from gr_runner.storage.provenance.listed_files import without_file_list

if TYPE_CHECKING:
    import pandas as pd

MISSING = "missing"
"""The reason of failure for a query that got no answer."""
ANY_METHOD = ("recognizer.name=answers", f"recognizer._target_={__name__}.OutsideMethod")
"""Planning a job with these overrides makes the checks that scoring its answers will make, and trains nothing."""


@dataclass(frozen=True)
class Replies:
    """What a method answered to one problem. Rows are the problem's queries, and columns are its candidates.

    Attributes:
        scores: Higher is likelier. NaN or minus infinity marks a candidate that got no score, and so ranks last.
        failures: For each row that failed, a short word for the reason. A row without any score counts as `missing`.
        shares: If several people answered, the part of each query's answers that went to each candidate. The true
            goal's share is then the query's credit.
        top_3: If several people answered, the mean of their credits for having the true goal among their best three.
        warnings: For the run's summary.
    """

    scores: np.ndarray
    failures: dict[int, str] = field(default_factory=dict)
    shares: np.ndarray | None = None
    top_3: np.ndarray | None = None
    warnings: Sequence[str] = ()


class OutsideMethod(Settings):
    """Is chosen as `recognizer`, and answers all of a run's queries at once. It is never prepared, nor asked again.

    Attributes:
        seed: Is accepted so that one sweep can set `recognizer.seed` for every recognizer.
        reads: What the method reads, which `checked_reads` validates. A program is sent no more than that.
        is_timed: Whether the time that `reply` takes is the method's own, and so is reported.
    """

    name: str
    seed: Seed | None = None
    reads: Any = None

    is_outside_method: ClassVar[bool] = True  # `RecognizerPlan` lies in a lower layer, and cannot import this class.
    is_timed: ClassVar[bool] = True

    @property
    def declared(self) -> Reads:
        """An outside method is never sent the simulator, but may state that it has one."""
        if self.reads is None:
            return tuple(word for word in EVERYTHING if word != SIMULATOR)
        return checked_reads(self.reads, "recognizer.reads")

    def check(self, problems: Sequence[Problem]) -> None:
        """Refuses what cannot work, before any long work. There are no problems if the run has yet to record."""

    def answers_to_keep(self) -> "pd.DataFrame | None":
        """For a file of answers, the table that the run keeps, so that it can be reproduced without the file."""
        return None

    def reply(self, problems: Sequence[Problem], folder: Path) -> list[Replies]:
        """Answers each problem. `folder` is the run's folder of results, in which logs may be kept."""
        raise NotImplementedError

    def gives_probabilities(self, is_distribution: np.ndarray) -> bool:
        """`is_distribution` marks the answers whose scores are from 0 up and sum to 1."""
        return bool(is_distribution.any() and is_distribution.all())

    def require_uniform_prior(self, problem: Problem) -> None:
        """To be called once the scores are known to be no probabilities."""
        if problem.setup.candidates.prior is not None:
            raise ConfigError(
                f"assume.prior has no effect on recognizer={self.name}, whose scores are not probabilities. "
                "Set assume.prior=uniform, or give scores from 0 up that sum to 1 for each question."
            )


def outside_method(plan: RecognizerPlan) -> OutsideMethod | None:
    """The method that the plan names, or None if that is an ordinary recognizer."""
    if not isinstance(plan.recognizer, dict) or not plan.is_outside:
        return None
    method: OutsideMethod = build(without_file_list(plan.recognizer), "recognizer")
    plan.require_a_channel(plan.context().limited_to(method.declared))
    return method
