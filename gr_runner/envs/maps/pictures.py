"""Pictures of a map: under the paths of a figure, and as video frames that need no display and no OpenGL."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gr_runner.envs.backdrop import Backdrop
from gr_runner.envs.maps.occupancy_map import OccupancyMap
from gr_runner.types import Goal

WALL_COLOUR, FLOOR_COLOUR = (76, 82, 92), (250, 250, 247)
_GOAL_COLOUR, _PATH_COLOUR, _BALL_COLOUR = (120, 200, 130), (90, 150, 220), (20, 70, 160)
_FRAME_SIDE = 480
_MIN_GOAL_PIXELS, _MIN_BALL_PIXELS = 7, 4
_MAX_BACKDROP_SIDE = 1024  # In pixels. No figure shows more.
_GOAL_RADIUS = 0.45  # In cells.


def map_backdrop(occupancy_map: OccupancyMap) -> Backdrop:
    grid, half = occupancy_map.grid, occupancy_map.resolution / 2
    stride = math.ceil(max(grid.free.shape) / _MAX_BACKDROP_SIDE)
    left, top = np.subtract(occupancy_map.origin, half)
    right, bottom = np.add(occupancy_map.centre((grid.width - 1, grid.height - 1)), half)
    picture = np.where(grid.free[::stride, ::stride, None], FLOOR_COLOUR, WALL_COLOUR).astype(np.uint8)
    if occupancy_map.has_y_up:
        return Backdrop("x", "y", is_to_scale=True, extent=(left, right, top, bottom), picture=picture[::-1])
    if occupancy_map.origin == (0, 0) and occupancy_map.resolution == 1:
        return Backdrop.of_cells(picture, grid.width, grid.height)
    return Backdrop("x", "y", is_to_scale=True, extent=(left, right, bottom, top), picture=picture)


def map_frames(
    occupancy_map: OccupancyMap, positions: np.ndarray, goal: Goal, steps: Sequence[int]
) -> Iterator[tuple[int, np.ndarray]]:
    points = np.vstack([positions, positions[-1] if goal is None else goal])
    cells = (points - occupancy_map.origin) / occupancy_map.resolution
    free = occupancy_map.grid.free
    if occupancy_map.has_y_up:
        free, cells[:, 1] = free[::-1], occupancy_map.grid.height - 1 - cells[:, 1]
    return grid_frames(free, cells[:-1], cells[-1], _GOAL_RADIUS, steps)


def grid_frames(
    free: np.ndarray, path: np.ndarray, goal: np.ndarray, goal_radius: float, steps: Sequence[int]
) -> Iterator[tuple[int, np.ndarray]]:
    """The `trail_frames` on a picture of the grid. `path`, `goal` and `goal_radius` are in cells."""
    import cv2

    scale = _FRAME_SIDE / max(free.shape)
    if scale >= 2:
        scale = scale // 2 * 2  # Whole pixels keep walls sharp, and the video encoder wants even sides.
    size = [max(2, round(side * scale)) for side in free.shape[::-1]]
    cells = np.where(free[..., None], FLOOR_COLOUR, WALL_COLOUR).astype(np.uint8)
    board = cv2.resize(cells, size, interpolation=cv2.INTER_AREA)
    pixels = np.rint((np.vstack([path, goal]) + 0.5) * scale).astype(np.int32)
    goal_pixels = max(_MIN_GOAL_PIXELS, int(goal_radius * scale))
    cv2.circle(board, pixels[-1].tolist(), goal_pixels, _GOAL_COLOUR, cv2.FILLED, cv2.LINE_AA)
    return trail_frames(board, pixels, max(_MIN_BALL_PIXELS, int(scale // 6)), steps)


def trail_frames(
    board: np.ndarray, pixels: np.ndarray, ball_pixels: int, steps: Sequence[int]
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield (step, image) of a ball that leaves a trail on the `board`. `pixels` has its place at each step."""
    import cv2

    for step in steps:
        frame = board.copy()
        cv2.polylines(frame, [pixels[: step + 1]], False, _PATH_COLOUR, 2, cv2.LINE_AA)
        cv2.circle(frame, pixels[step].tolist(), ball_pixels, _BALL_COLOUR, cv2.FILLED, cv2.LINE_AA)
        yield step, frame
