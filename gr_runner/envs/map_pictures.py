"""A map under a figure's paths, and as the frames of a video."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from gr_runner.envs.map_world import MapWorld
from gr_runner.envs.trail import FLOOR_COLOUR, WALL_COLOUR, trail_frames
from gr_runner.types import Goal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PIXELS = 1024  # Along a side. No figure shows more.
_GOAL_RADIUS = 0.45


def draw_floor(axes: "Axes", world: MapWorld) -> None:
    floor, half = world.floor, world.resolution / 2
    every = math.ceil(max(floor.free.shape) / _MOST_PIXELS)
    left, top = np.subtract(world.origin, half)
    right, bottom = np.add(world.place((floor.width - 1, floor.height - 1)), half)
    picture = np.where(floor.free[::every, ::every, None], FLOOR_COLOUR, WALL_COLOUR).astype(np.uint8)
    axes.imshow(picture, extent=(left, right, bottom, top))
    if world.origin == (0, 0) and world.resolution == 1:
        axes.set(xlabel="column", ylabel="row")
        axes.locator_params(integer=True)
    else:
        axes.set(xlabel="x", ylabel="y")


def map_frames(
    world: MapWorld, positions: np.ndarray, goal: Goal, steps: Sequence[int]
) -> Iterator[tuple[int, np.ndarray]]:
    cells = (np.vstack([positions, positions[-1] if goal is None else goal]) - world.origin) / world.resolution
    return trail_frames(world.floor.free, cells[:-1], cells[-1], _GOAL_RADIUS, steps)
