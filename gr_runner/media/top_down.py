"""Video frames drawn from an episode's positions alone, over the map that figures show."""

from collections.abc import Iterator

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg

from gr_runner.envs.domain import Domain
from gr_runner.media.belief import Belief
from gr_runner.media.figures import mark_goal
from gr_runner.media.style import colour, panels
from gr_runner.types import Trajectory

_TRAIL, _HEAD = (90, 150, 220), (20, 70, 160)
_OUTSIDER = (1.0, 1.0, 1.0)  # A true goal that is no candidate.
_MOST_MARKS = 17  # As many as have a bar.


def top_down_frames(domain: Domain, trajectory: Trajectory, belief: Belief | None) -> Iterator[tuple[int, np.ndarray]]:
    """The leading candidates have the colours of their bars."""
    import cv2

    positions = domain.position(trajectory.states)
    points = domain.plane(positions)
    figure, ((axes,),) = panels(1, 1, 4.8, 4.8)
    domain.draw_map(axes)
    axes.plot(*points.T, alpha=0)  # Unseen: it only makes the axes hold the whole path.
    marks = {trajectory.goal: _OUTSIDER if belief else colour(2)}
    if belief and belief.goals:
        marks |= {belief.goals[index]: colour(index) for index in belief.leading(_MOST_MARKS)}
    for goal, tint in marks.items():
        mark_goal(axes, domain, goal, positions.shape[1], tint)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    board = np.asarray(canvas.buffer_rgba())[..., :3]
    x, y_from_below = axes.transData.transform(points).T
    pixels = np.rint(np.stack([x, len(board) - y_from_below], axis=1)).astype(np.int32)
    for step in domain.shown_steps(trajectory):
        frame = board.copy()
        cv2.polylines(frame, [pixels[: step + 1]], False, _TRAIL, 2, cv2.LINE_AA)
        cv2.circle(frame, pixels[step].tolist(), 6, _HEAD, -1, cv2.LINE_AA)
        yield step, frame
