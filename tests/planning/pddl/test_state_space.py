"""The graph of a small task's states, against brute force."""

import dataclasses

import numpy as np
import pytest
from planning.pddl.strips_tasks import least_cost, random_task, task_of

from gr_runner.planning.pddl.state_space import state_space


def without_free_operators(task):
    return dataclasses.replace(task, costs=np.maximum(task.costs, 1))


def test_costs_to_go_are_those_of_cheapest_plans():
    for seed in range(60):
        task, rng = without_free_operators(random_task(seed)), np.random.default_rng(seed)
        goal = rng.choice(len(task.facts), rng.integers(4), replace=False)
        assert state_space(task).costs_to_go(goal)[0] == pytest.approx(least_cost(task, goal) / task.costs.mean())


def test_the_way_to_an_action_is_a_cheapest_one():
    for seed in range(60):
        task = without_free_operators(random_task(seed))
        task = dataclasses.replace(task, action_of=np.arange(len(task.costs)))
        for action in task.action_of:
            state, cost = task.initial, 0
            for step in state_space(task).way_to(0, action):
                state, cost = task.state_after(state, [task.operator_for(state, step)]), cost + task.costs[step]
            found = np.inf if task.operator_for(state, action) is None else cost
            assert found == least_cost(task, task.preconditions.row(action))


def test_a_task_in_which_nothing_applies_has_one_state():
    space = state_space(task_of("a", ("go", "b", "c", "", 1)))
    assert space.costs_to_go(np.array([2])).tolist() == [np.inf]
    assert space.way_to(0, 0) == []


def test_a_large_task_has_no_state_space():
    assert state_space(task_of("", *((letter, "", letter, "", 1) for letter in "abcdefghijklmnopqrst"))) is None
