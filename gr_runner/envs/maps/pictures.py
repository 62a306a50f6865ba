"""A map under a figure's paths, and as the frames of a video."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gr_runner.envs.backdrop import Backdrop
from gr_runner.envs.maps.trail import FLOOR_COLOUR, WALL_COLOUR, trail_frames
from gr_runner.envs.maps.world import MapWorld
from gr_runner.types import Goal

_MOST_PIXELS = 1024  # Along a side. No figure shows more.
_GOAL_RADIUS = 0.45


def floor_backdrop(world: MapWorld) -> Backdrop:
    floor, half = world.floor, world.resolution / 2
    every = math.ceil(max(floor.free.shape) / _MOST_PIXELS)
    left, top = np.subtract(world.origin, half)
    right, bottom = np.add(world.place((floor.width - 1, floor.height - 1)), half)
    picture = np.where(floor.free[::every, ::every, None], FLOOR_COLOUR, WALL_COLOUR).astype(np.uint8)
    if world.has_y_up:
        return Backdrop("x", "y", is_to_scale=True, extent=(left, right, top, bottom), picture=picture[::-1])
    if world.origin == (0, 0) and world.resolution == 1:
        return Backdrop.of_cells(picture, floor.width, floor.height)
    return Backdrop("x", "y", is_to_scale=True, extent=(left, right, bottom, top), picture=picture)


def map_frames(
    world: MapWorld, positions: np.ndarray, goal: Goal, steps: Sequence[int]
) -> Iterator[tuple[int, np.ndarray]]:
    cells = (np.vstack([positions, positions[-1] if goal is None else goal]) - world.origin) / world.resolution
    free = world.floor.free
    if world.has_y_up:
        free, cells[:, 1] = free[::-1], world.floor.height - 1 - cells[:, 1]
    return trail_frames(free, cells[:-1], cells[-1], _GOAL_RADIUS, steps)
