"""Relaxed plans, mutexes and the search for varied plans, against brute force."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from planning.pddl.strips_tasks import least_cost, random_task, task_of

from gr_runner.planning.pddl.grounding import ground
from gr_runner.planning.pddl.mutexes import compatible_facts, goal_order
from gr_runner.planning.pddl.operators import Operators, applicable, needed_steps
from gr_runner.planning.pddl.plans import CAREFUL, FACT_BY_FACT, GREEDY, LAST_RESORTS, planner_of
from gr_runner.planning.pddl.relaxation import forecast, relaxed_plan
from gr_runner.planning.pddl.task import Ragged

BLOCKS = """(define (domain blocks) (:predicates (on ?x ?y) (table ?x) (clear ?x) (free) (held ?x))
  (:action lift :parameters (?x) :precondition (and (clear ?x) (table ?x) (free))
    :effect (and (held ?x) (not (clear ?x)) (not (table ?x)) (not (free))))
  (:action drop :parameters (?x) :precondition (held ?x) :effect (and (clear ?x) (table ?x) (free) (not (held ?x))))
  (:action stack :parameters (?x ?y) :precondition (and (held ?x) (clear ?y))
    :effect (and (on ?x ?y) (clear ?x) (free) (not (held ?x)) (not (clear ?y))))
  (:action unstack :parameters (?x ?y) :precondition (and (on ?x ?y) (clear ?x) (free))
    :effect (and (held ?x) (clear ?y) (not (on ?x ?y)) (not (clear ?x)) (not (free)))))"""


def tower(letters):
    return ", ".join(f"(on {upper} {lower})" for upper, lower in itertools.pairwise(letters))


def blocks_in_a_tower(letters):
    start = f"(free) (clear {letters[0]}) (table {letters[-1]}) {tower(letters).replace(',', '')}"
    problem = f"(define (problem p) (:domain blocks) (:objects {' '.join(letters)}) (:init {start}) (:goal (free)))"
    return ground(BLOCKS, problem)


def rng(seed=0):
    return np.random.default_rng(seed)


def random_goal(task, seed):
    return np.sort(rng(seed).choice(len(task.facts), 1 + seed % 3, replace=False)).astype(np.int32)


def names(task, plan):
    return " ".join(task.vocabulary[action].strip("()") for action in task.action_of[plan])


def achieves(task, plan, goal):
    state = task.initial
    for operator in plan:
        if operator not in task.applicable_operators(state):
            return False
        state = task.state_after(state, [operator])
    return state[goal].all()


def reachable_states(task):
    states, pending = {}, [task.initial]
    while pending:
        if (state := pending.pop()).tobytes() not in states:
            states[state.tobytes()] = state
            pending += [task.state_after(state, [operator]) for operator in task.applicable_operators(state)]
    return list(states.values())


def additive_costs(task, costs, operators):
    of_facts = np.where(task.initial, 0, np.inf)
    for operator in list(operators) * len(task.facts):
        added, total = task.adds.row(operator), costs[operator] + of_facts[task.preconditions.row(operator)].sum()
        of_facts[added] = np.minimum(of_facts[added], total)
    return of_facts


def test_a_relaxed_plan_keeps_the_additive_cost_of_each_goal_fact():
    for seed in range(100):
        task = random_task(seed)
        goal, costs = random_goal(task, seed), task.costs + 1.0
        expected = additive_costs(task, costs, range(len(costs)))[goal]
        plan = relaxed_plan(Operators.of(task), costs, task.initial.copy(), goal)
        assert (plan is None) == np.isinf(expected).any()
        if plan is not None:
            assert len(set(plan)) == len(plan)
            assert additive_costs(task, costs, plan)[goal].tolist() == expected.tolist()


def test_a_relaxed_plan_is_found_where_additive_costs_outgrow_the_buckets():
    facts = [chr(ord("α") + level) + chr(ord("a") + level) for level in range(25)]  # The cost doubles at each level.
    steps = [(fact, below, fact, "", 1) for below, pair in itertools.pairwise(facts) for fact in pair]
    task = task_of(facts[0], *steps)
    assert len(planner_of(task).relaxed_plan(task.initial, task.goal_facts("(y)"), rng())) == 2 * 23 + 1


def test_a_forecast_favours_early_steps_and_counts_those_left():
    task = task_of("s", ("sa", "s", "a", "s", 1), ("ab", "a", "b", "a", 1), ("yz", "y", "z", "", 1))
    goals = Ragged.of([task.goal_facts(goal) for goal in ("(b)", "(s)", "(z)")])
    chances, steps_left = forecast(Operators.of(task), np.ones((2, 3)), task.initial.copy(), goals, 0.5)
    assert chances == pytest.approx(np.array([[2 / 3, 1 / 3, 0], [0, 0, 0], [0, 0, 0]]))
    assert steps_left.tolist() == [2, 0, np.inf]


def test_no_reachable_state_has_a_mutex_and_applicable_operators_are_found_in_each():
    for seed in range(60):
        task = random_task(seed)
        operators = Operators.of(task)
        compatible = compatible_facts(operators, task.initial)
        for state in reachable_states(task):
            assert compatible[np.ix_(state, state)].all()
            assert applicable(operators, state.copy()).tolist() == task.applicable_operators(state).tolist()


def test_all_mutexes_of_three_blocks_are_found_but_their_circles():
    task = blocks_in_a_tower("abc")
    states = np.array(reachable_states(task))
    assert (compatible_facts(Operators.of(task), task.initial) == states.T @ states).all()
    assert not planner_of(task).is_possible(task.goal_facts(tower("aba")))
    assert planner_of(task).is_possible(task.goal_facts(tower("abca")))
    assert planner_of(task).random_plan(task.initial, task.goal_facts(tower("abca")), rng(), 1) is None


def test_a_tower_is_built_from_the_bottom_up():
    task = blocks_in_a_tower("abcd")
    planner, goal = planner_of(task), task.goal_facts("(clear a), " + tower("abcd"))
    before = goal_order(planner.operators, planner.added_by, compatible_facts(planner.operators, task.initial), goal)
    assert {(task.facts[goal[first]], task.facts[goal[second]]) for first, second in np.argwhere(before)} == {
        ("(on c d)", "(on b c)"),
        ("(on c d)", "(on a b)"),
        ("(on b c)", "(on a b)"),
    }


def test_a_round_trip_is_needless():
    task = task_of("s", ("sa", "s", "a", "s", 1), ("as", "a", "s", "a", 1), ("sb", "s", "b", "s", 1))
    plan = np.array([0, 1, 2], np.int32)
    is_needed = needed_steps(Operators.of(task), task.initial.copy(), task.goal_facts("(b)"), plan)
    assert is_needed.tolist() == [False, False, True]


def test_a_valid_plan_is_found_exactly_where_one_exists():
    costs = []
    for seed in range(200):
        task = random_task(seed)
        goal = random_goal(task, seed)
        plan, least = planner_of(task).random_plan(task.initial, goal, rng(seed), 1), least_cost(task, goal)
        assert (plan is None) == (least == np.inf)
        if plan is not None:
            assert achieves(task, plan, goal)
            costs.append((task.costs[plan].sum(), least))
            for strategy in (CAREFUL, GREEDY, FACT_BY_FACT, *LAST_RESORTS):
                other, _ = planner_of(task).search(task.initial, goal, strategy, rng(seed))
                assert strategy.nodes_per_fact if other is None else achieves(task, other, goal)
    found, least = np.sum(costs, axis=0)
    assert found <= 1.1 * least


def test_free_operators_are_preferred_to_a_dear_shortcut():
    roads = [(pair, pair[0], pair[1], pair[0], cost) for pair, cost in {"sa": 0, "ab": 0, "bx": 0, "sx": 9}.items()]
    task = task_of("s", *roads)
    assert names(task, planner_of(task).random_plan(task.initial, task.goal_facts("(x)"), rng(), 1)) == "sa ab bx"


def test_plans_vary_with_the_seed_alone():
    task = task_of("s", *((pair, pair[0], pair[1], pair[0], 1) for pair in ("sa", "sb", "sc", "ax", "bx", "cx")))
    runs = [
        [planner_of(task).random_plan(task.initial, task.goal_facts("(x)"), rng(seed), 2) for seed in range(30)]
        for _ in "12"
    ]
    assert np.array_equal(*runs)
    assert {names(task, plan) for plan in runs[0]} == {"sa ax", "sb bx", "sc cx"}


def test_a_tall_tower_is_rebuilt_although_its_new_base_lies_on_blocks_that_are_needed():
    task = blocks_in_a_tower("abcdefghijklmn")
    goal = task.goal_facts(tower("cfilndgjmehkba"))
    assert achieves(task, planner_of(task).random_plan(task.initial, goal, rng(), 1), goal)
    assert planner_of(task).search(task.initial, goal, CAREFUL._replace(nodes=20), rng()) == (None, 20)


def test_compiled_code_runs_where_no_folder_can_hold_it(tmp_path):
    (tmp_path / "__pycache__").touch()  # A file in place of the folder stops even the superuser.
    script = "from gr_runner.planning.pddl.compiling import compiled\n@compiled\ndef one(): return 1\nprint(one())"
    (tmp_path / "script.py").write_text(script)
    folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "__pycache__"))
    output = subprocess.check_output([sys.executable, tmp_path / "script.py"], env=os.environ | folders, text=True)
    assert output == "1\n"
