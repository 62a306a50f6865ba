"""Video frames drawn from an episode's positions alone, over the map that figures show."""

from collections.abc import Iterator

import numpy as np

from gr_runner.envs.domain import Domain
from gr_runner.plotting.belief import Belief
from gr_runner.plotting.drawing import as_array, styled
from gr_runner.plotting.maps import goal_places, map_panels, mark_goals
from gr_runner.plotting.style import WHITE, colour
from gr_runner.types import Trajectory

_TRAIL, _HEAD = (90, 150, 220), (20, 70, 160)
_SIZE = (420, 420)
_MOST_MARKS = 17  # As many as have a bar.


def top_down_frames(domain: Domain, trajectory: Trajectory, belief: Belief | None) -> Iterator[tuple[int, np.ndarray]]:
    import cv2

    board, pixels = _board(domain, trajectory, belief)
    for step in domain.shown_steps(trajectory):
        frame = board.copy()
        cv2.polylines(frame, [pixels[: step + 1]], False, _TRAIL, 2, cv2.LINE_AA)
        cv2.circle(frame, pixels[step].tolist(), 6, _HEAD, -1, cv2.LINE_AA)
        yield step, frame


@styled()
def _board(domain: Domain, trajectory: Trajectory, belief: Belief | None) -> tuple[np.ndarray, np.ndarray]:
    """The map with the leading candidates, in the colours of their bars; and the pixel of each step."""
    positions = domain.position(trajectory.states)
    points = domain.plane(positions)
    marks = {trajectory.goal: WHITE if belief else colour(2)}  # It stays white if it is no candidate.
    if belief and belief.goals:
        marks |= {belief.goals[index]: colour(index) for index in belief.leading(_MOST_MARKS)}
    places = goal_places(domain, list(marks), positions.shape[1])
    figure, (axes,) = map_panels(domain, np.vstack([places, points]), _SIZE)
    mark_goals(axes, places, list(marks.values()))
    board, to_pixels = as_array(figure, axes)
    return board, np.rint(to_pixels(points) - 0.5).astype(np.int32)
