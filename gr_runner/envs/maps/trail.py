"""Video frames of a path over a floor of cells. They are drawn from positions, so they need no display and no GL."""

from collections.abc import Iterator, Sequence

import numpy as np

WALL_COLOUR, FLOOR_COLOUR = (76, 82, 92), (250, 250, 247)
_GOAL_COLOUR, _PATH_COLOUR, _BALL_COLOUR = (120, 200, 130), (90, 150, 220), (20, 70, 160)
_FRAME_SIDE = 480
_LEAST_GOAL_PIXELS, _LEAST_BALL_PIXELS = 7, 4


def trail_frames(
    free: np.ndarray, path: np.ndarray, goal: np.ndarray, goal_radius: float, steps: Sequence[int]
) -> Iterator[tuple[int, np.ndarray]]:
    """`path`, `goal` and `goal_radius` are in cells."""
    import cv2

    scale = _FRAME_SIDE / max(free.shape)
    if scale >= 2:
        scale = scale // 2 * 2  # Whole pixels keep walls sharp, and the video encoder wants even sides.
    size = [max(2, round(side * scale)) for side in free.shape[::-1]]
    cells = np.where(free[..., None], FLOOR_COLOUR, WALL_COLOUR).astype(np.uint8)
    board = cv2.resize(cells, size, interpolation=cv2.INTER_AREA)
    pixels = np.rint((np.vstack([path, goal]) + 0.5) * scale).astype(np.int32)
    goal_pixels = max(_LEAST_GOAL_PIXELS, int(goal_radius * scale))
    cv2.circle(board, pixels[-1].tolist(), goal_pixels, _GOAL_COLOUR, cv2.FILLED, cv2.LINE_AA)
    for step in steps:
        frame = board.copy()
        cv2.polylines(frame, [pixels[: step + 1]], False, _PATH_COLOUR, 2, cv2.LINE_AA)
        ball_pixels = max(_LEAST_BALL_PIXELS, int(scale // 6))
        cv2.circle(frame, pixels[step].tolist(), ball_pixels, _BALL_COLOUR, cv2.FILLED, cv2.LINE_AA)
        yield step, frame
