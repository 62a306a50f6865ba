"""Worst-case distinctiveness and the last deceptive point of a dataset, from its true states."""

from collections.abc import Callable

import numpy as np

from gr_runner.data.dataset import Dataset
from gr_runner.envs.domain import Domain
from gr_runner.envs.pddl import Pddl
from gr_runner.envs.spaces import parts_of
from gr_runner.evaluation.checks import allowed_goals
from gr_runner.evaluation.measures.graphs import graph_of
from gr_runner.planning.distinctiveness import TIE, Start, worst_case_distinctiveness
from gr_runner.types import Goal, Trajectory

DISTINCTIVENESS = "problem/worst_case_distinctiveness"
DECEPTIVE_POINT = "problem/last_deceptive_point"

_MOST_GAINS_AT_ONCE = 2**15


def problem_metrics(dataset: Dataset, domain: Domain, goals: list[Goal]) -> dict[str, float]:
    """`goals` are the run's candidates. A measure that cannot be computed exactly is left out."""
    if len(goals) < 2 or len(dataset.tasks) > 1:  # Problem files may hold hundreds of tasks, each a search of its own.
        return {}
    if dataset.tasks:
        domain = Pddl.from_texts(*next(iter(dataset.tasks.values())))
    graph = graph_of(domain, goals, has_positions="achieved_goal" in parts_of(dataset.observation_space))
    if graph is None:
        return {}
    allowed = allowed_goals(dataset, goals, set(goals) - set(dataset.goals))
    every_goal, number_of = tuple(range(len(goals))), {goal: number for number, goal in enumerate(goals)}
    starts, shares = set(), []
    for index, episode in enumerate(dataset):
        course = graph.course(episode)
        own = every_goal if allowed is None else tuple(np.flatnonzero(allowed[index]).tolist())
        starts.add(Start(course.start, own))
        if number_of.get(episode.goal) in own:
            shares.append(_deceptive_share(episode, course.gains, number_of, np.array(own)) if course.gains else np.nan)
    metrics = {}
    if (cost := worst_case_distinctiveness(graph.forward, graph.fields, starts)) is not None:
        metrics[DISTINCTIVENESS] = round(cost * graph.unit, 9)  # So that equal costs are equal in any order of moves.
    if shares and not np.isnan(shares).any():  # A mean over some of the episodes would pass for that of all.
        metrics[DECEPTIVE_POINT] = float(np.mean(shares))
    return metrics


def _deceptive_share(
    episode: Trajectory, gains_at: Callable[[np.ndarray], np.ndarray], number_of: dict[Goal, int], own: np.ndarray
) -> float:
    """The share of the steps taken before the last state in which the goal then held does not lead `own` alone.

    That state is the last deceptive point of Masters and Sardina (2017). The search for it goes back from the end.
    """
    size = max(1, _MOST_GAINS_AT_ONCE // len(number_of))
    for end in range(len(episode) + 1, 0, -size):
        steps = np.arange(max(0, end - size), end)
        is_held = np.array([number_of.get(episode.goal_at(step), -1) for step in steps.tolist()])[:, None] == own
        gains = gains_at(steps)[:, own]
        held, rival = (gains.max(axis=1, where=marks, initial=-np.inf) for marks in (is_held, ~is_held))
        if len(deceptive := steps[held <= rival + TIE]):
            return int(deceptive[-1]) / len(episode)
    return 0.0
