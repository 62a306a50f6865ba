"""Times `sampled_plans` on a checkout of github.com/pucrs-automated-planning/goal-plan-recognition-dataset."""

import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from common import Row, timed_job

from gr_runner.data.readers.planning_problems.files import read_problem
from gr_runner.data.readers.planning_problems.reader import problem_paths
from gr_runner.planning.pddl import grounding

CHECKOUT_VARIABLE = "GR_RUNNER_PDDL_BENCHMARK"
_COLD_PROBLEMS = 100
_ALL_PROBLEMS, _MOST_SECONDS_FOR_ALL, _MOST_COLD_SECONDS = 9163, 300, 0.5


def pddl(root: Path) -> Iterator[Row]:
    """The entry of `make bench`."""
    if not (checkout := os.environ.get(CHECKOUT_VARIABLE)):
        yield Row("sampled_plans on the PDDL benchmark", "", "", f"Set {CHECKOUT_VARIABLE} to its checkout", "", None)
        return
    paths = list(problem_paths(Path(checkout)).values())
    _cold_seconds(paths[0])  # Compiles the search, or loads it.
    cold = statistics.median(map(_cold_seconds, paths[:: max(1, len(paths) // _COLD_PROBLEMS)]))
    work = "sampled_plans: one problem from cold, median CPU time"
    yield Row(work, "", f"{cold:.2f} s", "", f"≤ {_MOST_COLD_SECONDS} s", cold <= _MOST_COLD_SECONDS)

    started = _cpu_seconds()
    _, _, peak = timed_job(root, "pddl", f"data.path='{Path(checkout).resolve()}'", "recognizer=sampled_plans")
    seconds = _cpu_seconds() - started
    met = seconds <= _MOST_SECONDS_FOR_ALL if len(paths) == _ALL_PROBLEMS else None
    work, target = f"sampled_plans: {len(paths):,} problems, CPU time", f"≤ {_MOST_SECONDS_FOR_ALL} s"
    yield Row(work, "", f"{seconds:.0f} s", f"{peak / 1e6:.0f} MB", f"{target} for {_ALL_PROBLEMS:,}", met)


def _cold_seconds(path: Path) -> float:
    """Reads, grounds, samples and scores one problem, in a process that has loaded the compiled code."""
    from gr_runner.recognition.symbolic.plan_filter import PlanFilter, PlanModel

    grounding._ground.cache_clear()  # All else is cached by task, and so starts afresh too.
    started, problem = _cpu_seconds(), read_problem(path)
    task = grounding.ground(problem.domain, problem.template)
    goals = [facts for goal in problem.candidates if (facts := task.goal_facts(goal)) is not None]
    plan_filter, actions = PlanFilter(PlanModel(task, goals, seed=0)), task.action_numbers(problem.observations)
    for action in actions[actions >= 0].tolist():
        plan_filter.observe(action)
    plan_filter.logits()
    return _cpu_seconds() - started


def _cpu_seconds() -> float:
    """Includes child processes, such as the translator."""
    return time.process_time() + os.times().children_user + os.times().children_system
