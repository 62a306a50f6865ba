"""Measuring a method against the oracle, whose accuracy no method can be expected to beat."""

from collections.abc import Sequence
from typing import NamedTuple

from gr_runner.report.analysis import estimates
from gr_runner.report.analysis.grouping import Strata
from gr_runner.report.analysis.metrics import CHANCE
from gr_runner.report.loading.runs import StoredRun
from gr_runner.tools import stats
from gr_runner.tools.stats import Estimate


class Ceiling(NamedTuple):
    """The oracle's accuracy and chance, on the queries that both the oracle and a method answered."""

    oracle: Estimate
    chance: float
    share: Estimate | None
    """The method's share of the way from chance to the oracle. None if the oracle is no better than chance."""
    settings: int
    """How many settings of a report, or parts of a benchmark, those queries are from."""


class Oracles:
    """The oracle's runs among those of a report. `metric` is the accuracy that methods are measured in."""

    def __init__(self, runs: Sequence[StoredRun], metric: str) -> None:
        self._metric = metric
        self._by_queries = {run.queries_id: run for run in runs if run.is_oracle and metric in run.metrics}

    def __bool__(self) -> bool:
        return bool(self._by_queries)

    def ceiling_of(self, strata: Strata) -> Ceiling | None:
        """Runs whose queries the oracle did not answer are left out. None if that leaves no run."""
        scored = estimates.with_metric(strata, self._metric)
        if not (paired := estimates.filtered(scored, lambda _, run: run.queries_id in self._by_queries)):
            return None
        oracles = {key: [self._by_queries[run.queries_id] for run in runs] for key, runs in paired.items()}
        means = estimates.means(oracles, [self._metric, CHANCE])
        oracle, chance = means[self._metric], means[CHANCE].value
        share = stats.share_of_ceiling(
            estimates.mean_and_samples(paired, self._metric), estimates.mean_and_samples(oracles, self._metric), chance
        )
        return Ceiling(oracle, chance, share and Estimate(*share, oracle.n), len(paired))
