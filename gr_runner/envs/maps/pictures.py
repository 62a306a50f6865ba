"""Pictures of a map: under the paths of a figure, and as video frames that need no display and no OpenGL."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gr_runner.envs.backdrop import Backdrop
from gr_runner.envs.maps.occupancy_map import OccupancyMap

_WALL_COLOUR, _FLOOR_COLOUR, _LAVA_COLOUR = (76, 82, 92), (250, 250, 247), (255, 184, 128)
_GOAL_COLOUR, _PATH_COLOUR, _BALL_COLOUR = (120, 200, 130), (90, 150, 220), (20, 70, 160)
_FRAME_SIDE = 480
_MIN_GOAL_PIXELS, _MIN_BALL_PIXELS = 7, 4
_MAX_BACKDROP_SIDE = 1024  # In pixels. No figure shows more.
_GOAL_RADIUS = 0.45  # In cells.


def _picture(occupancy_map: OccupancyMap) -> np.ndarray:
    """An RGB pixel for each cell, with the top row first."""
    grid = occupancy_map.grid
    picture = np.full((grid.height, grid.width, 3), _WALL_COLOUR, np.uint8)
    picture[grid.free], picture[grid.lava] = _FLOOR_COLOUR, _LAVA_COLOUR
    return picture[::-1] if occupancy_map.has_y_up else picture


def map_backdrop(occupancy_map: OccupancyMap) -> Backdrop:
    grid, half, has_y_up = occupancy_map.grid, occupancy_map.resolution / 2, occupancy_map.has_y_up
    stride = math.ceil(max(grid.free.shape) / _MAX_BACKDROP_SIDE)
    left, low = np.subtract(occupancy_map.origin, half)
    right, high = np.add(occupancy_map.centre((grid.width - 1, grid.height - 1)), half)
    extent = (left, right, low, high) if has_y_up else (left, right, high, low)
    counts_cells = occupancy_map.origin == (0, 0) and occupancy_map.resolution == 1 and not has_y_up
    labels = ("column", "row") if counts_cells else ("x", "y")
    picture = _picture(occupancy_map)[::stride, ::stride]
    return Backdrop(*labels, is_to_scale=True, extent=extent, picture=picture, counts_cells=counts_cells)


def map_frames(
    occupancy_map: OccupancyMap, path: np.ndarray, goal: np.ndarray, steps: Sequence[int]
) -> Iterator[tuple[int, np.ndarray]]:
    """The `trail_frames` of a path of positions, on a picture of the map with its goal."""
    import cv2

    grid, cells = occupancy_map.grid, (np.vstack([path, goal]) - occupancy_map.origin) / occupancy_map.resolution
    if occupancy_map.has_y_up:
        cells[:, 1] = grid.height - 1 - cells[:, 1]
    scale = _FRAME_SIDE / max(grid.free.shape)
    if scale >= 2:
        scale = scale // 2 * 2  # Whole pixels keep walls sharp, and the video encoder wants even sides.
    size = [max(2, round(side * scale)) for side in (grid.width, grid.height)]
    board = cv2.resize(_picture(occupancy_map), size, interpolation=cv2.INTER_AREA)
    pixels = np.rint((cells + 0.5) * scale).astype(np.int32)
    goal_pixels = max(_MIN_GOAL_PIXELS, int(_GOAL_RADIUS * scale))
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
