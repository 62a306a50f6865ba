"""A map or a MiniGrid world as tables: its states, its moves, its starts, and the chance of each action."""

from typing import NamedTuple

import numpy as np

from gr_runner.actors.controllers import EQUALLY_SHORT, GridController, MapController
from gr_runner.actors.noise import Epsilon, Noise, RandomOptimalism
from gr_runner.actors.planner import Planner
from gr_runner.actors.protocol import Briefing
from gr_runner.agents.policy.agent import Agent
from gr_runner.envs.domain import Domain
from gr_runner.envs.maps.occupancy_map import OccupancyMap
from gr_runner.planning.geometry import NO_PATH
from gr_runner.planning.grid import Cell
from gr_runner.planning.paths import HEADINGS
from gr_runner.planning.starts import Starts
from gr_runner.types import DiscreteActions, Goal, State, take_states

LAVA = -1
"""Takes the place of a state's number, for a move that ends the episode as a failure."""
_GRID_ACTIONS, _LEFT, _RIGHT, _FORWARD = 7, 0, 1, 2  # MiniGrid's other four actions change nothing here.


class Grid(NamedTuple):
    """The world of an actor that pursues one goal. States are numbered by their rows in `readings`."""

    readings: np.ndarray  # (states, 2 or 3): the entry `observation` of each state.
    successors: np.ndarray  # (states, actions)
    is_goal: np.ndarray  # (states,)
    start_chances: np.ndarray  # (states,)


def size_of(domain: Domain) -> tuple[int, int]:
    """The number of states, which is 0 in a continuous world, and the step limit."""
    with domain.make() as env:
        limit = domain.step_limit(env)
        if world := domain.occupancy_map():
            return int(world.grid.free.sum()), limit
        if domain.motion_model() == "turn_and_step" and (starts := domain.start_cells()):
            return len(HEADINGS) * len(starts.reachable), min(limit, env.get_wrapper_attr("max_steps"))
    return 0, limit


def tables_of(domain: Domain, goal: Goal) -> Grid | None:
    """None in a continuous world."""
    if world := domain.occupancy_map():
        return _map_tables(world, world.cell(domain.goal_position(goal).tolist()))
    if domain.motion_model() == "turn_and_step" and (starts := domain.start_cells()):
        return _minigrid_tables(starts, goal)
    return None


def _map_tables(world: OccupancyMap, target: Cell) -> Grid:
    grid, lattice, nodes = world.grid, world.grid.lattice(), np.flatnonzero(world.grid.free)
    successors = np.searchsorted(nodes, nodes[:, None] + lattice.allowed[nodes] * lattice.offsets)
    readings = np.array([world.centre((node % grid.width, node // grid.width)) for node in nodes.tolist()], float)
    starts = grid.cells_of(grid.region_of(target)) if world.starts.are_random else world.starts.cells
    starts = np.array(world.scenario_starts.get(target) or starts[(starts != target).any(axis=1)])
    counts = np.bincount(np.searchsorted(nodes, starts @ (1, grid.width)), minlength=len(nodes))
    return Grid(readings, successors, nodes == grid.node(target), counts / len(starts))


def _minigrid_tables(world: Starts, goal: Goal) -> Grid:
    turns = len(HEADINGS)
    poses = [(x, y, heading) for x, y in world.reachable.tolist() for heading in range(turns)]
    number_of = {pose: number for number, pose in enumerate(poses)}
    successors = np.arange(len(poses))[:, None].repeat(_GRID_ACTIONS, axis=1)
    for (x, y, heading), row in zip(poses, successors, strict=True):
        ahead = (x + HEADINGS[heading][0], y + HEADINGS[heading][1])
        row[_LEFT], row[_RIGHT] = (number_of[x, y, (heading + turn) % turns] for turn in (-1, 1))
        row[_FORWARD] = LAVA if world.grid.is_lava(ahead) else number_of.get((*ahead, heading), row[_FORWARD])
    starts = [number_of[x, y, 0] for x, y in world.cells.tolist() if (x, y) != goal]
    is_goal = np.array([pose[:2] == goal for pose in poses])
    return Grid(np.array(poses), successors, is_goal, np.bincount(starts, minlength=len(poses)) / len(starts))


def action_chances(player: Planner | Agent, briefing: Briefing, noise: Noise, readings: np.ndarray) -> np.ndarray:
    """(states, actions): the chance that each action is executed, once any warm-up is over."""
    batch = briefing.domain.with_goal({"observation": readings, "achieved_goal": readings[:, :2]}, briefing.goal)
    states = [take_states(batch, row) for row in range(len(readings))]
    if isinstance(player, Planner):
        intended, scores = _planner_choices(player, briefing, states)
    else:
        actions, each_scores = zip(*(player.decide(state, None) for state in states), strict=True)
        scores = np.array(each_scores)[:, None]
        intended = np.eye(scores.shape[-1])[list(actions)]
        if not (player.is_greedy or briefing.deterministic):
            distribution = player.action_distribution(batch)
            assert isinstance(distribution, DiscreteActions)
            intended = distribution.probabilities
    count = intended.shape[1]
    if isinstance(noise, Epsilon):
        return (1 - noise.epsilon) * intended + noise.epsilon / count
    if isinstance(noise, RandomOptimalism):
        second_best = np.eye(count)[np.argsort(-scores, kind="stable")[..., 1]]
        return (1 - noise.jitter) * intended + noise.jitter * (intended[..., None] * second_best).sum(axis=1)
    return intended


def _planner_choices(planner: Planner, briefing: Briefing, states: list[State]) -> tuple[np.ndarray, np.ndarray]:
    """The chance of each move, and the scores that come with it: the distribution of the controllers' decisions."""
    from scipy.special import softmax

    controller = planner.steering(briefing)
    assert isinstance(controller, MapController | GridController)
    lengths = np.array([controller.lengths(state, briefing.goal) for state in states])
    scores = lengths.min(axis=1, keepdims=True).clip(max=NO_PATH) - lengths
    scores[np.isinf(lengths).all(axis=1)] = 0
    if planner.temperature and not briefing.deterministic:
        return softmax(scores / planner.temperature, axis=1), scores[:, None]
    is_best, is_chosen = scores > -EQUALLY_SHORT, np.eye(lengths.shape[1], dtype=bool)
    if briefing.deterministic:
        is_best = is_chosen[is_best.argmax(axis=1)]
    return is_best / is_best.sum(axis=1, keepdims=True), np.where(is_chosen, EQUALLY_SHORT, scores[:, None])
