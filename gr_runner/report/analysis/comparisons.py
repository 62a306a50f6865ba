"""One contender against each of the others, paired, with p-values that Holm's method corrects for their number."""

import math
from typing import NamedTuple

import numpy as np

from gr_runner.errors import UserError
from gr_runner.report.analysis import estimates
from gr_runner.report.analysis.contest import Contender
from gr_runner.report.analysis.findings import Findings
from gr_runner.tools.stats import Estimate

_NOTHING_SHARED = Estimate(math.nan, math.nan, math.nan, 0)


class Comparison(NamedTuple):
    rival: Contender
    metric: str
    difference: Estimate
    """The focus minus the rival, over all the settings and seeds that both have."""
    p: float
    p_holm: float = math.nan


def compare_with_others(found: Findings, focus: Contender) -> list[Comparison]:
    """A comparison for each metric and rival. All that have a p-value form one family of tests."""
    from statsmodels.stats.multitest import multipletests  # Slow to import.

    if not (rivals := [each for each in found.contest.contenders if each is not focus]):
        raise UserError(f"--focus {found.options.focus}: these runs have nothing to compare it with. Add a baseline.")
    rows, same_data = [], found.contest.is_of_recognizers
    for metric in found.paper_metrics:
        for rival in rivals:
            gap = estimates.differences(focus.strata, rival.strata, [metric], same_data).get(metric)
            p = estimates.p_value(focus.strata, rival.strata, metric, same_data) if gap else math.nan
            rows.append(Comparison(rival, metric, gap or _NOTHING_SHARED, p))
    corrected = np.array([row.p for row in rows])
    if (tested := ~np.isnan(corrected)).any():
        corrected[tested] = multipletests(corrected[tested], method="holm")[1]
    return [row._replace(p_holm=float(p)) for row, p in zip(rows, corrected, strict=True)]
