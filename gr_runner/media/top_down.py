"""Video frames drawn from an episode's positions alone, over the map that figures show."""

from collections.abc import Iterator

import numpy as np

from gr_runner.envs.domain import Domain
from gr_runner.media.belief import Belief
from gr_runner.media.maps import goal_places, map_plot, mark_goal
from gr_runner.media.style import WHITE, colour
from gr_runner.types import Trajectory

_TRAIL, _HEAD = (90, 150, 220), (20, 70, 160)
_SIDE = 420
_MOST_MARKS = 17  # As many as have a bar.


def top_down_frames(domain: Domain, trajectory: Trajectory, belief: Belief | None) -> Iterator[tuple[int, np.ndarray]]:
    """The leading candidates have the colours of their bars."""
    import cv2

    positions = domain.position(trajectory.states)
    points = domain.plane(positions)
    marks = {trajectory.goal: WHITE if belief else colour(2)}  # It stays white if it is no candidate.
    if belief and belief.goals:
        marks |= {belief.goals[index]: colour(index) for index in belief.leading(_MOST_MARKS)}
    places = goal_places(domain, list(marks), positions.shape[1])
    plot = map_plot(domain, np.vstack([places, points]), _SIDE, _SIDE)
    for place, tint in zip(places, marks.values(), strict=True):
        mark_goal(plot, place, tint)
    board = np.asarray(plot.image)
    pixels = np.rint(plot.pixels(points) - 0.5).astype(np.int32)
    for step in domain.shown_steps(trajectory):
        frame = board.copy()
        cv2.polylines(frame, [pixels[: step + 1]], False, _TRAIL, 2, cv2.LINE_AA)
        cv2.circle(frame, pixels[step].tolist(), 6, _HEAD, -1, cv2.LINE_AA)
        yield step, frame
