"""WebM video of a recorded episode. VP8 is the codec that both OpenCV's wheels and browsers have."""

import contextlib
import functools
import itertools
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gr_runner.envs.capabilities import frame_stride
from gr_runner.envs.domain import Domain
from gr_runner.envs.maps.pictures import trail_frames
from gr_runner.errors import describe, shortened
from gr_runner.plotting.belief import Belief
from gr_runner.plotting.colours import colour
from gr_runner.plotting.drawing import as_array, styled
from gr_runner.plotting.fonts import families_for, legible
from gr_runner.plotting.maps import goal_places, map_figure, mark_goals
from gr_runner.tools import console
from gr_runner.tools.files import replacing
from gr_runner.tools.processes import end_with
from gr_runner.types import Trajectory

_MOST_ENCODERS = 3  # Each uses one core.
_PANEL_WIDTH, _LONGEST_LABEL = 220, 18
_TITLE_HEIGHT, _LEAST_ROW_HEIGHT = 30, 24
_MAP_SIZE, _BALL_PIXELS = (420, 420), 6
_MOST_MARKS = 17  # As many as the belief panel has bars.


def record(domain: Domain, clips: Sequence[tuple[Trajectory, Path, Belief | None]]) -> str | None:
    """Write a video of each episode to its path, with the belief beside it. Returns the cause if one failed."""
    rate = domain.steps_per_second / frame_stride(domain)

    def write(share: Sequence[tuple[Trajectory, Path, Belief | None]]) -> None:
        for trajectory, path, belief in share:
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as scratch:
                write_frames(_images(domain, trajectory, belief), scratch, rate)

    count = min(len(clips), _MOST_ENCODERS)
    return _run_in_children(*(functools.partial(write, clips[first::count]) for first in range(count)))


def _run_in_children(*works: Callable[[], None]) -> str | None:
    """Run the functions, and return the first failure. On Linux each gets a child process, as a renderer may abort."""
    if sys.platform != "linux":
        return next(filter(None, map(_attempt, works)), None)
    with contextlib.ExitStack() as children:
        pipes = [children.enter_context(_forked(work)) for work in works]
        reports = [pipe.read().decode(errors="replace") for pipe in pipes]
    if not all(reports):
        return "the renderer crashed. MuJoCo without a display needs MUJOCO_GL=egl or osmesa"
    return next(filter(None, map(str.strip, reports)), None)


@contextlib.contextmanager
def _forked(work: Callable[[], None]) -> Iterator[BinaryIO]:
    """Run `work` in a child that ends with the block. Unless it crashes, it writes its failure or a blank line."""
    parent, (reading, writing) = os.getpid(), os.pipe()
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    if child == 0:
        try:
            end_with(parent)
            os.write(writing, (_attempt(work) or "\n").encode()[:2000])
        finally:
            os._exit(0)
    os.close(writing)
    try:
        with os.fdopen(reading, "rb") as pipe:
            yield pipe
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _attempt(work: Callable[[], None]) -> str | None:
    try:
        with console.silenced():
            work()
    except Exception as error:
        return describe(error)
    return None


@styled()
def _map_image(domain: Domain, trajectory: Trajectory, belief: Belief | None) -> tuple[np.ndarray, np.ndarray]:
    """An image of the map with the leading candidates in the colours of their bars, and the pixel of each step."""
    positions = domain.position(trajectory.states)
    points = domain.plane(positions)
    marks = {trajectory.goal: (1.0, 1.0, 1.0) if belief else colour(2)}  # White if it is no candidate.
    if belief and belief.goals:
        marks |= {belief.goals[index]: colour(index) for index in belief.leading(_MOST_MARKS)}
    places = goal_places(domain, list(marks), positions.shape[1])
    figure, axes = map_figure(domain, np.vstack([places, points]), _MAP_SIZE)
    mark_goals(axes, places, list(marks.values()))
    image, to_pixels = as_array(figure, axes)
    return image, np.rint(to_pixels(points) - 0.5).astype(np.int32)


def _images(domain: Domain, trajectory: Trajectory, belief: Belief | None) -> Iterator[np.ndarray]:
    """Replay the episode in its simulator if gr_runner recorded it, and else draw its positions on the map."""
    if trajectory.reset_seed is None or trajectory.actions is None or domain.is_placeholder:
        frames = trail_frames(*_map_image(domain, trajectory, belief), _BALL_PIXELS, domain.shown_steps(trajectory))
    else:
        frames = domain.frames(trajectory)
    is_blank, background = True, None
    for step, rendered in frames:
        frame = _rgb(rendered)
        background = frame[0, 0].copy() if background is None else background
        is_blank = is_blank and bool((frame == background).all())
        yield np.hstack([frame, _belief_panel(belief, step, len(frame))]) if belief else frame
    if is_blank:
        raise RuntimeError("every frame that the environment renders is blank")


def write_frames(frames: Iterable[np.ndarray], path: Path, rate: float) -> None:
    """Write one or more RGB images as a WebM file with `rate` frames a second. Raises RuntimeError if that fails."""
    import cv2

    even = (frame[: len(frame) // 2 * 2, : frame.shape[1] // 2 * 2] for frame in frames)  # As the encoder wants them.
    first, count = next(even), 0
    size = first.shape[1::-1]
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"VP80"), rate, size)
    if not writer.isOpened():
        raise RuntimeError("this build of OpenCV cannot write WebM")
    for frame in itertools.chain([first], even):
        writer.write(cv2.cvtColor(cv2.resize(frame, size), cv2.COLOR_RGB2BGR))
        count += 1
    writer.release()
    # The writer reports no errors, so look at what it wrote.
    if (written := sum(iter(cv2.VideoCapture(str(path)).grab, False))) != count:
        raise RuntimeError(f"only {written} of {count} frames were written")


def _rgb(frame: np.ndarray) -> np.ndarray:
    """The frame as RGB bytes. It may be grey, RGB or RGBA, in bytes or in floats up to 1."""
    channels = frame[..., None] if frame.ndim == 2 else frame
    if channels.ndim != 3 or channels.shape[2] not in (1, 3, 4):
        raise RuntimeError("the environment does not render RGB images")
    if channels.dtype.kind in "fb" and channels.max() <= 1:
        channels = channels * 255.0
    return np.broadcast_to(channels[..., :3], (*channels.shape[:2], 3)).astype(np.uint8, order="C", copy=False)


def _belief_panel(belief: Belief, step: int, height: int) -> np.ndarray:
    """An image with a bar for the belief in each leading candidate. A star marks the true goal."""
    from matplotlib.backends.backend_agg import RendererAgg
    from matplotlib.font_manager import FontProperties

    weights = belief.weights[max(0, int(np.searchsorted(belief.steps, step, side="right")) - 1)]
    most_rows = max(2, (height - _TITLE_HEIGHT) // _LEAST_ROW_HEIGHT)
    shown = belief.leading(most_rows if len(weights) <= most_rows else most_rows - 1)
    true_index = belief.true_at(step).index
    labels = {index: shortened(belief.names[index], _LONGEST_LABEL) + " *" * (index == true_index) for index in shown}
    rows = [(label, weights[index], colour(index)) for index, label in labels.items()]
    if len(shown) < len(weights):
        rows.append((f"{len(weights) - len(shown)} others", np.delete(weights, shown).sum(), (0.5, 0.5, 0.5)))
    row_height = min(44, (height - _TITLE_HEIGHT) // len(rows))
    renderer = RendererAgg(_PANEL_WIDTH, height, dpi=72)  # A figure for each frame would take longer than encoding it.
    panel = np.asarray(renderer.buffer_rgba())
    panel[:] = 255
    lines = [(f"belief at step {step}", _TITLE_HEIGHT / 2, 15)]
    for number, (label, weight, shade) in enumerate(rows):
        top = _TITLE_HEIGHT + number * row_height
        bottom = top + max(1, row_height - 3)
        panel[top:bottom, 6 : 7 + int(weight * (_PANEL_WIDTH - 12)), :3] = 255 * np.add(shade, 1) / 2
        lines.append((f"{legible(label)}  {weight:.0%}", (top + bottom) / 2, 13))
    for words, middle, size in lines:
        font = FontProperties(family=families_for(words), size=size)
        renderer.draw_text(renderer.new_gc(), 10, middle + size / 3, words, font, angle=0)
    return panel[..., :3].copy()
