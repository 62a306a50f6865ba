"""LM-cut and A*, against brute force and against Fast Downward."""

import dataclasses
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from planning.pddl.strips_tasks import least_cost, random_task, task_of
from planning.pddl.test_against_a_planner import DOMAIN, PROBLEM, with_goal

from gr_runner.planning.pddl.definitions import entries, sections
from gr_runner.planning.pddl.grounding import ground
from gr_runner.planning.pddl.landmark_cut import UNREACHABLE, landmark_cut
from gr_runner.planning.pddl.plans import planner_of
from gr_runner.planning.pddl.syntax import written

# Two tokens buy any two of x, y and z, so every pair of those can hold together, and all three cannot.
TOKENS = task_of("st", *((f"buy {item} {token}", token, item, token, 1) for item in "xyz" for token in "st"))
COMPETITION_TASKS = {
    "elevators-opt08-strips": "p01",
    "floortile-opt11-strips": "opt-p01-002",
    "gripper": "prob02",
    "mystery": "prob02",
    "parcprinter-08-strips": "p02",
    "pegsol-08-strips": "p02",
    "transport-opt08-strips": "p02",
    "woodworking-opt08-strips": "p02",
}


def cuts_of(task, goal):
    planner = planner_of(task)
    return landmark_cut(planner.operators, planner.added_by, task.costs.astype(np.int64), task.initial, goal)[:2]


def optimal_plan(task, state, goal, rng, most_work=10**9):
    return planner_of(task).optimal_plan(state, goal, rng, most_work)


def checked_cost(task, goal, seed=0):
    plan, state = optimal_plan(task, task.initial, goal, np.random.default_rng(seed)), task.initial
    if plan is None:
        return np.inf
    for operator in plan:
        assert operator in task.applicable_operators(state)
        state = task.state_after(state, [operator])
    assert state[goal].all()
    return task.costs[plan].sum()


def random_problems(count):
    for seed in range(count):
        task = random_task(seed)
        yield task, np.random.default_rng(seed).permutation(len(task.facts))[: seed % 5].astype(np.int32)


def test_lm_cut_finds_a_cut_for_each_part_of_the_goal_where_h_max_sees_only_the_dearest():
    task = task_of("s", ("x", "s", "x", "", 3), ("y", "s", "y", "", 2), ("both", "s", "xy", "", 9))
    bound, cuts = cuts_of(task, task.goal_facts("(x), (y)"))
    assert (bound, [cut.tolist() for cut in cuts]) == (5, [[0, 2], [1, 2]])


def test_lm_cut_never_overestimates_and_no_plan_avoids_a_cut():
    for task, goal in random_problems(150):
        (bound, cuts), least = cuts_of(task, goal), least_cost(task, goal)
        assert (np.inf if bound == UNREACHABLE else bound) <= least
        for cut in cuts:
            uses = np.isin(np.arange(len(task.costs)), cut).astype(np.int32)
            assert least_cost(dataclasses.replace(task, costs=uses), goal) >= 1


def test_plans_cost_what_brute_force_finds():
    costs = [(checked_cost(task, goal), least_cost(task, goal)) for task, goal in random_problems(400)]
    assert all(ours == least for ours, least in costs)
    assert {0, 1, 9, np.inf} <= {least for _, least in costs}


def test_neither_a_spent_budget_nor_an_impossible_goal_gives_a_plan():
    rng = np.random.default_rng(0)
    assert optimal_plan(TOKENS, TOKENS.initial, TOKENS.goal_facts("(x), (y), (z)"), rng) is None
    assert optimal_plan(TOKENS, TOKENS.initial, TOKENS.goal_facts("(x), (y)"), rng, most_work=1) is None


def test_the_seed_chooses_among_all_cheapest_plans():
    def plans():
        goal = TOKENS.goal_facts("(x), (y)")
        return [tuple(optimal_plan(TOKENS, TOKENS.initial, goal, np.random.default_rng(seed))) for seed in range(40)]

    assert plans() == plans() and len(set(plans())) == 4


def check_against_fast_downward(domain, problem, folder):
    (folder / "domain.pddl").write_text(domain)
    (folder / "problem.pddl").write_text(problem)
    planner = Path(importlib.util.find_spec("up_fast_downward").origin).parent / "downward" / "fast-downward.py"
    command = [sys.executable, planner, "domain.pddl", "problem.pddl", "--search", "astar(lmcut())"]
    output = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True, timeout=120).stdout
    task, [[_, *facts]] = ground(domain, problem), entries(sections(problem, "problem"), ":goal")
    ours = checked_cost(task, task.goal_facts(", ".join(map(written, facts))))
    assert [str(ours)] == re.findall(r"Plan cost: (\d+)", output)


def test_a_plan_with_action_costs_costs_as_much_as_that_of_fast_downward(tmp_path):
    check_against_fast_downward(DOMAIN, with_goal(PROBLEM, "(at eggs town), (at milk farm)"), tmp_path)


@pytest.mark.slow
@pytest.mark.skipif("DOWNWARD_BENCHMARKS" not in os.environ, reason="Needs a checkout of aibasel/downward-benchmarks")
@pytest.mark.parametrize(("name", "problem"), COMPETITION_TASKS.items())
def test_competition_tasks_cost_as_much_as_with_fast_downward(name, problem, tmp_path):
    folder = Path(os.environ["DOWNWARD_BENCHMARKS"], name)
    [domain] = [*folder.glob("domain.pddl"), *folder.glob(f"{problem}-domain.pddl")]
    check_against_fast_downward(domain.read_text(), (folder / f"{problem}.pddl").read_text(), tmp_path)
