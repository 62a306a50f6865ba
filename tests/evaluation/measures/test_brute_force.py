"""The problem's measures against a listing of every shortest path, with moves and costs written anew."""

import functools
import heapq
import itertools
import random
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces
from planning.pddl.strips_tasks import random_task
from support import job_config

from gr_runner import Trajectory
from gr_runner.envs.domain import build_domain
from gr_runner.envs.maps.files import BLOCKED, FREE
from gr_runner.evaluation.measures import metrics
from gr_runner.evaluation.measures.metrics import DECEPTIVE_POINT, DISTINCTIVENESS, problem_metrics
from gr_runner.tools.packing import packed
from gr_runner.types import goal_json

DIAGONAL = round(Decimal(2).sqrt(), 20)  # Its sums are exact.
NO_PATH = Decimal("Infinity")


class Episodes(list):
    """What the measures read of a dataset, since writing hundreds of real ones would take minutes."""

    tasks, observation_space = (), spaces.Dict({"achieved_goal": spaces.Discrete(1)})

    def __init__(self, episodes, goals):
        super().__init__(episodes)
        self.goals = goals
        self.episodes = [{"candidates": goal_json(episode.candidates)} for episode in episodes]


class World:
    """`moves(state)` lists (cost, next state), and `holds(state, goal)` says where paths end."""

    def __init__(self, moves, holds):
        self.moves, self.holds = functools.cache(moves), holds
        self.cost = functools.cache(self._cost)

    def _cost(self, start, goal):
        queue, seen, order = [(0, 0, start)], set(), itertools.count(1)
        while queue:
            spent, _, state = heapq.heappop(queue)
            if self.holds(state, goal):
                return spent
            if state not in seen:
                seen.add(state)
                for cost, after in self.moves(state):
                    heapq.heappush(queue, (spent + cost, next(order), after))
        return NO_PATH

    def beginnings(self, path, goal, spent=0):
        """Every path that begins a shortest one to the goal, with its cost."""
        if spent + self.cost(path[-1], goal) == self.cost(path[0], goal) < NO_PATH:
            yield path, spent
            for cost, after in set(self.moves(path[-1])):
                if after not in path:
                    yield from self.beginnings((*path, after), goal, spent + cost)

    def distinctiveness(self, start, goals):
        begun = [set(self.beginnings((start,), goal)) for goal in goals]
        return max((cost for one, other in itertools.combinations(begun, 2) for _, cost in one & other), default=0)

    def deceptive_share(self, states, held, goals):
        def leads(step):
            possible = [goal for goal in goals if self.cost(states[step], goal) < NO_PATH]
            difference = {goal: self.cost(states[step], goal) - self.cost(states[0], goal) for goal in possible}
            return [goal for goal in possible if difference[goal] == min(difference.values())] == [held[step]]

        return max((step for step in range(len(states)) if not leads(step)), default=0) / (len(states) - 1)


def random_case(world, start, goals, rng):
    """A random walk among some of the goals, which may change its goal and seldom arrives."""
    states, own = [start], rng.sample(goals, rng.randint(2, len(goals)))
    first, last = rng.choice(own), rng.choice(own)
    for _ in range(rng.randint(1, 9)):
        options = [after for _, after in world.moves(states[-1])] or [states[-1]]
        states.append(min(options, key=lambda s: world.cost(s, last)) if rng.random() < 0.7 else rng.choice(options))
    turn = rng.randrange(len(states))
    return states, [first] * turn + [last] * (len(states) - turn), own


def expected(world, cases, unit=1):
    worst = max(world.distinctiveness(states[0], own) for states, _, own in cases)
    shares = [world.deceptive_share(*case) for case in cases]
    return pytest.approx({DISTINCTIVENESS: float(worst) * unit, DECEPTIVE_POINT: np.mean(shares)}, abs=1e-8)


def random_cells(rng, side):
    """The free cells within a border, which may fall into separate regions."""
    density = rng.choice([0, 0.15, 0.3])
    return sorted(cell for cell in itertools.product(range(1, side - 1), repeat=2) if rng.random() >= density)


def eight_moves(free):
    def moves(cell):
        x, y = cell
        steps = [(dx, dy) for dx in (-1, 0, 1) for dy in (-1, 0, 1) if dx or dy]
        allowed = [(dx, dy) for dx, dy in steps if {(x + dx, y + dy), (x + dx, y), (x, y + dy)} <= set(free)]
        return [(DIAGONAL if dx and dy else 1, (x + dx, y + dy)) for dx, dy in allowed]

    return World(moves, lambda cell, goal: cell == goal)


@functools.cache
def domain_of(*overrides):
    return build_domain(job_config(*overrides).values["env"], "env")


def with_layout(env, free, side, rng, obstacles="#"):
    def mark(x, y):
        return "." if (x, y) in free else "#" if {x, y} & {0, side - 1} else rng.choice(obstacles)

    layout = tuple("".join(mark(x, y) for x in range(side)) for y in range(side))
    return domain_of(f"env={env}").model_copy(update={"layout": layout, "starts": "random"})


def episodes_of(cases, as_states, as_goal=lambda goal: goal):
    return [
        Trajectory(
            as_states(np.array(states, float)),
            goal=as_goal(held[-1]),
            step_goals=list(map(as_goal, held)),
            candidates=list(map(as_goal, own)),
        )
        for states, held, own in cases
    ]


@pytest.mark.parametrize("seed", range(60))
def test_on_a_map(seed, monkeypatch):
    monkeypatch.setattr(metrics, "_MOST_GAINS_AT_ONCE", 12)
    rng = random.Random(seed)
    free, unit = random_cells(rng, 9), rng.choice([1, 0.05])
    world, goals = eight_moves(free), rng.sample(free, 4)
    starts = [cell for cell in rng.sample(free, 4) if any(world.cost(cell, goal) < NO_PATH for goal in goals)]
    cases = [random_case(world, start, goals, rng) for start in starts]
    marks = np.array([[FREE if (x, y) in free else BLOCKED for x in range(9)] for y in range(9)], np.uint8)
    keys = {"map_cells": packed(marks), "origin": (-3, 2), "resolution": unit}
    domain = domain_of("env=map", 'env.map="S..\n..."', "env.goals=[[1,1]]").model_copy(update=keys)

    def place(cell):
        return tuple((np.array(cell) * unit + (-3, 2)).tolist())

    episodes = episodes_of(cases, lambda cells: {"achieved_goal": cells * unit + (-3, 2)}, place)
    places = list(map(place, goals))
    assert problem_metrics(Episodes(episodes, places), domain, places) == expected(world, cases, unit)


@pytest.mark.parametrize("seed", range(25))
def test_on_a_grid_with_turns_and_lava(seed):
    rng = random.Random(seed)
    free = random_cells(rng, 7)

    def moves(pose):
        x, y, heading = pose
        ahead = [(x + 1, y), (x, y + 1), (x - 1, y), (x, y - 1)][heading]
        return [(1, (x, y, (heading + turn) % 4)) for turn in (1, 3)] + [(1, (*ahead, heading))] * (ahead in free)

    world, goals = World(moves, lambda pose, goal: pose[:2] == goal), rng.sample(free, 3)
    starts = [(*cell, rng.randrange(4)) for cell in [goals[0], *rng.sample(free, 2)]]
    starts = [pose for pose in starts if any(world.cost(pose, goal) < NO_PATH for goal in goals)]
    cases = [random_case(world, start, goals, rng) for start in starts]
    episodes = episodes_of(cases, lambda poses: {"observation": poses, "achieved_goal": poses[:, :2]})
    domain = with_layout("minigrid_lava", free, 7, rng, obstacles="#~")
    assert problem_metrics(Episodes(episodes, goals), domain, goals) == expected(world, cases)


@pytest.mark.parametrize("seed", range(5))
def test_distinctiveness_in_a_maze_is_that_of_its_cells(seed):
    rng = random.Random(seed)
    free = random_cells(rng, 8)
    world, goals, domain = eight_moves(free), rng.sample(free, 3), with_layout("point_maze_obstacles", free, 8, rng)
    cases = [random_case(world, start, goals, rng) for start in rng.sample(free, 3)]
    episodes = episodes_of(cases, lambda cells: domain.states_at_positions(cells + np.array([0.3, -0.2])))
    worst = max(world.distinctiveness(states[0], own) for states, _, own in cases)
    assert problem_metrics(Episodes(episodes, goals), domain, goals)[DISTINCTIVENESS] == pytest.approx(float(worst))


@pytest.mark.parametrize("seed", range(60))
def test_on_a_planning_task(seed):
    rng, task = random.Random(seed), random_task(seed)

    def facts(table, operator):
        return frozenset(task.facts[fact] for fact in table.row(operator))

    def options(state):
        """The cost, the next state and the action of each applicable operator."""
        return [
            (int(cost), state - facts(task.deletes, n) | facts(task.adds, n), task.vocabulary[task.action_of[n]])
            for n, cost in enumerate(task.costs)
            if facts(task.preconditions, n) <= state
        ]

    world = World(lambda state: [o[:2] for o in options(state)], lambda state, goal: {*goal.split(", ")} <= state)
    goals = [", ".join(pair) for pair in rng.sample(list(itertools.combinations(task.facts, 2)), 3)]
    states, names = [frozenset(itertools.compress(task.facts, task.initial))], []
    while len(names) < 5 and options(states[-1]):
        names.append(rng.choice(options(states[-1]))[2])
        states.append(min((o for o in options(states[-1]) if o[2] == names[-1]), key=lambda o: o[0])[1])
    names = names or ["(nothing)"]  # An action that cannot be taken ends an episode where it is.
    states += states[-1:] * (len(names) + 1 - len(states))
    episodes = [Trajectory(None, actions=names, goal=goal, candidates=goals) for goal in goals]
    domain = SimpleNamespace(wrappers=[], planning_task=lambda: task, canonical_action=str)
    cases = [(states, [goal] * len(states), goals) for goal in goals]
    assert problem_metrics(Episodes(episodes, goals), domain, goals) == expected(world, cases)
