"""What a report knows about each metric: its title, its range, and which way is better."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gr_runner.config.views import STEPS_MODE, mode_name
from gr_runner.errors import UserError, did_you_mean
from gr_runner.report.analysis.grouping import Group
from gr_runner.report.loading.runs import (
    ALL_VIEWS,
    ATTEMPT_RETURN,
    KEPT_RETURN,
    PARTIAL_VIEWS,
    REJECTED_ATTEMPTS,
    View,
)
from gr_runner.storage.people import CORRELATION, JUDGED_ACCURACY
from gr_runner.storage.results import OVERALL_ACCURACY, PARTIAL_ACCURACY
from gr_runner.tools.stats import SHARE, UNBOUNDED, Bounds

ACCURACIES = (PARTIAL_ACCURACY, OVERALL_ACCURACY)
SUCCESS = "rollout/success_rate"
CALIBRATION = "recognition/calibration_error"
CELLS_VISITED = "model/cells_visited"
CHANCE = "recognition/chance"
CEILING_SHARE = "recognition/share_of_ceiling"
"""No run stores it. A report computes it from the runs of a method and of the oracle."""
PROBLEM_MEASURES = ("problem/worst_case_distinctiveness", "problem/last_deceptive_point")
"""Less suits an observer and more suits a deceiver, so a best one is marked only if the user chose the metric."""
HEADLINES = (
    *(*ACCURACIES, CEILING_SHARE, "recognition/open_set_auroc/all", CELLS_VISITED),
    *(SUCCESS, KEPT_RETURN, ATTEMPT_RETURN, "model/steps_to_90"),
)
"""In order of preference. Success precedes return, since an attempt that fails early may lose the least reward."""
OF_KEPT_EPISODES = (KEPT_RETURN, "rollout/mean_length", "rollout/suboptimality", "rollout/length_over_optimum")
"""These leave out rejected attempts, and so flatter an actor that often fails."""
DETAILS = (
    *("recognition/rank/all", "recognition/tie_rate/all", "recognition/macro_f1/all", CALIBRATION),
    *("recognition/hit_rate/all", "recognition/spread/all", "recognition/log_loss/all"),
    *("recognition/ranked_first/all", "recognition/convergence/all", "recognition/top_3/all"),
    *("recognition/commit/rate", "recognition/commit/accuracy", "recognition/commit/share_seen", "seconds/recognition"),
    *("recognition/seconds/learn_domain", "recognition/seconds/adapt", "recognition/seconds/query"),
)
_DEFAULTS = (
    *(SUCCESS, ATTEMPT_RETURN, *OF_KEPT_EPISODES),
    *("rollout/path_distance", "model/steps_to_90", "model/steps_to_90_guided", "model/cells_visited"),
    *(*ACCURACIES, "recognition/open_set_auroc/all", "recognition/switch_delay/all", *PROBLEM_MEASURES),
)
_POSITIVE: Bounds = (0.0, math.inf)
_TITLES = {
    CORRELATION: "correlation with people",
    JUDGED_ACCURACY: "accuracy on judged queries",
    OVERALL_ACCURACY: "accuracy on all views",
    ATTEMPT_RETURN: "mean return of all attempts",
    "seconds/recognition": "seconds in all",
    "recognition/open_set_auroc/all": "open-set AUROC",
    "recognition/macro_f1/all": "macro F1",
    "recognition/top_3/all": "top-3 accuracy",
    "recognition/commit/accuracy": "accuracy at commit",
    "recognition/commit/share_seen": "share seen at commit",
    "problem/worst_case_distinctiveness": "worst-case distinctiveness",
    CEILING_SHARE: "share of the ceiling",
    "model/steps_to_90": "steps to 90%",
    "model/steps_to_90_guided": "steps to 90%, guided",
}


class Kind(NamedTuple):
    """The range of a metric, and how it is ranked."""

    bounds: Bounds = UNBOUNDED
    better: int = 0
    """1 if more is better, -1 if less is, and else 0."""
    outlier_distance: float = 0.0
    """How far from the others an actor of a kind that no seed produced may score. It widens the interval."""


# An actor's episodes to one goal are nearly the same path, so its accuracy changes by whole goals: by 0.5 with two.
_SCORE = Kind(SHARE, 1, outlier_distance=0.5)
_COST = Kind(_POSITIVE, -1)
_KINDS = {
    **dict.fromkeys(("accuracy", "nearest_goal", "hit_rate", "macro_f1", "open_set_auroc"), _SCORE),
    **dict.fromkeys(("ranked_first", "convergence", "near_hit_rate", "judged_accuracy", "top_3", "rate"), _SCORE),
    "share_of_ceiling": Kind(better=1),
    "human_correlation": Kind((-1.0, 1.0), 1),
    "success_rate": Kind(SHARE, 1, outlier_distance=1.0),  # An agent may learn nothing.
    **dict.fromkeys(("tie_rate", "switch_missed", "share_seen", "last_deceptive_point"), Kind(SHARE, -1)),
    **dict.fromkeys(("majority", "chance", "single_step"), Kind(SHARE)),
    "calibration_error": Kind((0.0, 1.0), -1),
    **dict.fromkeys(("rank", "spread", "near_spread"), Kind((1.0, math.inf), -1)),
    **dict.fromkeys(("log_loss", "switch_delay", "seconds", "steps_to_90", "steps_to_90_guided"), _COST),
    **dict.fromkeys(("mean_length", "suboptimality", "length_over_optimum", "worst_case_distinctiveness"), _COST),
    **dict.fromkeys(("path_distance", "steps_seen"), Kind(_POSITIVE)),
    "cells_visited": Kind(_POSITIVE, 1),
    **dict.fromkeys(("mean_return", "mean_attempt_return"), Kind(better=1)),
}


def kind_of(metric: str) -> Kind:
    return next((_KINDS[part] for part in metric.split("/") if part in _KINDS), Kind())


def title_of(metric: str) -> str:
    section, *parts = metric.removesuffix("/all").split("/")
    if len(parts) == 3 and section == "recognition":
        parts = [f"{parts[0]}, {parts[1]} {parts[2]}{'%' * (parts[1] != mode_name(STEPS_MODE))}"]
    elif len(parts) == 2 and parts[0] == "accuracy":
        parts = [f"accuracy on {parts[1]} views"]
    return _TITLES.get(metric) or " ".join(parts).replace("_", " ") or metric


def choose_metrics(groups: Sequence[Group], wanted: Sequence[str]) -> list[str]:
    """The metrics that `--metric` chose, or else the default ones that some run has."""
    present = {name for group in groups for run in group.runs for name in (*run.metrics, *run.summary.metrics)}
    if unknown := [name for name in wanted if name not in present]:
        raise UserError(f"--metric {unknown[0]}: no run has it.{did_you_mean(unknown[0], present)}")
    if not any(ATTEMPT_RETURN in run.summary.metrics for group in groups for run in group.runs):
        present.discard(ATTEMPT_RETURN)  # No attempt was rejected, so it would repeat the mean return.
    return list(dict.fromkeys(wanted)) or [name for name in _DEFAULTS if name in present]


def has_rejections(groups: Sequence[Group]) -> bool:
    return any(run.metrics.get(REJECTED_ATTEMPTS) for group in groups for run in group.runs)


def headline_views(groups: Sequence[Group]) -> View:
    """The partial views, unless some run was scored on whole episodes alone."""
    scored = [run for group in groups for run in group.runs if OVERALL_ACCURACY in run.metrics]
    return PARTIAL_VIEWS if all(PARTIAL_ACCURACY in run.metrics for run in scored) else ALL_VIEWS
