"""Simulates labelled episodes with the planner, for a recognizer that is given none to learn from."""

import itertools
from collections.abc import Sequence

from gr_runner.actors.episode import EpisodeLoop
from gr_runner.actors.plan_following import QuickPlanner
from gr_runner.actors.planner import Planner, can_plan
from gr_runner.actors.protocol import Actor
from gr_runner.errors import ConfigError, shortened
from gr_runner.planning.pddl.task import Task
from gr_runner.planning.pddl.varied_plans import known_plan
from gr_runner.recognition.context import SIMULATION_ATTEMPTS, Context
from gr_runner.tools import console
from gr_runner.tools.progress import Progress
from gr_runner.types import Goal, Observation, Trajectory, goal_label

_TEMPERATURES = (0.0, 0.1, 0.2, 0.4)  # Taken in turn: from shortest paths to ones that visibly stray.
_SECONDS_BEFORE_A_BAR = 2


def has_planner(context: Context) -> bool:
    """Whether the planner can play here. It cannot if a wrapper changes the states or the actions."""
    domain = context.domain
    if not can_plan(domain):
        return False
    if not domain.wrappers:
        return True
    with domain.make() as env:
        bare = env.unwrapped
    return (env.observation_space, env.action_space) == (bare.observation_space, bare.action_space)


def planned_episodes(context: Context, goals: Sequence[Goal], episodes: int, seed: int) -> list[list[Observation]]:
    """Like `Context.simulate`, with the planner in place of agents."""
    task = context.domain.planning_task()
    planners: list[Actor] = [QuickPlanner()] if task else [Planner(temperature=each) for each in _TEMPERATURES]
    with context.domain.make() as env:
        loop = EpisodeLoop(context.domain, env, context.noise, seed)
        played = [
            _successes(loop, planners, goal, episodes) if task is None or _has_episodes(task, str(goal)) else []
            for goal in Progress(goals, "Simulating", unit="goal", delay=_SECONDS_BEFORE_A_BAR)
        ]
    return context.observed(played, seed)


def _has_episodes(task: Task, goal: str) -> bool:
    """A candidate may have no plan, or hold at the start. The other candidates can still be learnt."""
    plan = known_plan(task, goal)
    if not (plan and plan.operators):
        cause = "it holds at the start" if plan else "the planner finds no plan for it"
        console.warn(f"The recognizer has no episodes toward {shortened(goal, 200)} to learn from, since {cause}.")
    return bool(plan and plan.operators)


def _successes(loop: EpisodeLoop, planners: Sequence[Actor], goal: Goal, episodes: int) -> list[Trajectory]:
    trajectories = []
    for number, planner in zip(range(episodes), itertools.cycle(planners)):
        trajectory = loop.until_success(planner, goal, number, SIMULATION_ATTEMPTS)
        if trajectory.success:
            trajectories.append(trajectory)
        elif not trajectories:
            raise ConfigError(
                f"The recognizer learns from simulated episodes, and its planner never reached {goal_label(goal)}. "
                "Raise env.max_steps, lower assume.noise, or give labelled episodes with data.train or data.folds."
            )
    return trajectories
