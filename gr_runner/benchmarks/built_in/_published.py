"""Completes published figures that are given for each part."""

from collections.abc import Collection, Mapping
from statistics import fmean

from gr_runner.benchmarks.record import TEST, TUNING, WHOLE, Metric


def with_means(by_part: Mapping[str, dict[Metric, float]], tuning: Collection[str]) -> dict[str, dict[Metric, float]]:
    """Adds the means over all the parts, over the `tuning` parts and over the others."""
    groups = {WHOLE: list(by_part), TUNING: list(tuning), TEST: [part for part in by_part if part not in tuning]}
    means = {
        name: {metric: fmean(by_part[part][metric] for part in parts) for metric in by_part[parts[0]]}
        for name, parts in groups.items()
    }
    return {**by_part, **means}
