"""WebM video of a recorded episode. VP8 is the codec that both OpenCV's wheels and browsers have."""

import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from gr_runner.envs.domain import Domain
from gr_runner.envs.no_simulator import NoSimulator
from gr_runner.errors import describe
from gr_runner.media.belief import Belief
from gr_runner.media.style import colour
from gr_runner.media.top_down import top_down_frames
from gr_runner.tools import console
from gr_runner.tools.files import replacing
from gr_runner.tools.processes import end_with
from gr_runner.types import Trajectory

_PANEL_WIDTH = 220
_TITLE_HEIGHT, _LEAST_ROW_HEIGHT = 30, 24


def record(domain: Domain, clips: Sequence[tuple[Trajectory, Path, Belief | None]]) -> str | None:
    """Stops at the first failure, and returns what went wrong."""

    def write_all() -> None:
        for trajectory, path, belief in clips:
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as scratch:
                _write(domain, trajectory, scratch, belief)

    return _apart(write_all) if clips else None


def _apart(work: Callable[[], None]) -> str | None:
    """On Linux in a child process, because a renderer without a display may abort the whole process."""

    def attempt() -> str | None:
        try:
            with console.silenced():
                work()
        except Exception as error:
            return describe(error)
        return None

    if sys.platform != "linux":
        return attempt()
    parent, (reading, writing) = os.getpid(), os.pipe()
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    if child == 0:
        status = 1
        try:
            end_with(parent)
            os.write(writing, (attempt() or "").encode()[:2000])
            status = 0
        finally:
            os._exit(status)
    os.close(writing)
    try:
        with os.fdopen(reading, "rb") as pipe:
            message = pipe.read().decode(errors="replace")
    except BaseException:
        os.kill(child, signal.SIGKILL)
        raise
    finally:
        crashed = os.waitpid(child, 0)[1] != 0
    return (
        "the renderer crashed. MuJoCo without a display needs MUJOCO_GL=egl or osmesa" if crashed else message or None
    )


def _frames(domain: Domain, trajectory: Trajectory, belief: Belief | None) -> Iterator[tuple[int, np.ndarray]]:
    """Only an episode that we recorded can be replayed in its simulator."""
    if trajectory.reset_seed is None or trajectory.actions is None or isinstance(domain, NoSimulator):
        return top_down_frames(domain, trajectory, belief)
    return domain.frames(trajectory)


def _write(domain: Domain, trajectory: Trajectory, path: Path, belief: Belief | None) -> None:
    import cv2

    writer, size, count, is_blank, background = None, None, 0, True, None
    for step, rendered in _frames(domain, trajectory, belief):
        frame = _rgb(rendered)
        background = frame[0, 0] if count == 0 else background
        is_blank = is_blank and bool((frame == background).all())
        frame = _with_belief(frame, belief, step) if belief else frame
        if writer is None:
            size = (frame.shape[1] // 2 * 2, frame.shape[0] // 2 * 2)
            rate = domain.steps_per_second / domain.frame_stride()
            writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"VP80"), rate, size)
            if not writer.isOpened():
                raise RuntimeError("this build of OpenCV cannot write WebM")
        writer.write(cv2.cvtColor(cv2.resize(frame, size), cv2.COLOR_RGB2BGR))
        count += 1
    if writer is not None:
        writer.release()
    # The writer reports no errors, so look at what it wrote.
    reader = cv2.VideoCapture(str(path))
    written = sum(1 for _ in iter(reader.grab, False))
    reader.release()
    if written != count or not count:
        raise RuntimeError(f"only {written} of {count} frames were written")
    if is_blank:
        raise RuntimeError("every frame that the environment renders is blank")


def _rgb(frame: np.ndarray) -> np.ndarray:
    """From grey, RGB or RGBA, in bytes or in floats up to 1."""
    channels = frame[..., None] if frame.ndim == 2 else frame
    if channels.ndim != 3 or channels.shape[2] not in (1, 3, 4):
        raise RuntimeError("the environment does not render RGB images")
    if channels.dtype.kind in "fb" and channels.max() <= 1:
        channels = channels * 255.0
    return np.broadcast_to(channels[..., :3], (*channels.shape[:2], 3)).astype(np.uint8, order="C")


def _with_belief(frame: np.ndarray, belief: Belief, step: int) -> np.ndarray:
    import cv2

    panel = np.full((len(frame), _PANEL_WIDTH, 3), 255, np.uint8)
    weights = belief.weights[max(0, int(np.searchsorted(belief.steps, step, side="right")) - 1)]
    most_rows = max(2, (len(frame) - _TITLE_HEIGHT) // _LEAST_ROW_HEIGHT)
    shown = belief.leading(most_rows if len(weights) <= most_rows else most_rows - 1)
    true_index = belief.true_at(step).index
    rows = [(f"{belief.labels[i]}{' *' * (i == true_index)}", weights[i], colour(i)) for i in shown]
    if len(shown) < len(weights):
        rows.append((f"{len(weights) - len(shown)} others", np.delete(weights, shown).sum(), (0.5, 0.5, 0.5)))
    height = min(44, (len(frame) - _TITLE_HEIGHT) // len(rows))
    cv2.putText(panel, f"belief at step {step}", (8, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0), 1, cv2.LINE_AA)
    for number, (label, weight, tint) in enumerate(rows):
        top, pale = _TITLE_HEIGHT + number * height, [int(110 + 145 * part) for part in tint]
        cv2.rectangle(panel, (6, top), (6 + int(weight * (_PANEL_WIDTH - 12)), top + height - 4), pale, -1)
        text, place = f"{label}  {weight:.0%}", (10, top + height // 2 + 3)
        cv2.putText(panel, text, place, cv2.FONT_HERSHEY_SIMPLEX, 0.42, (0, 0, 0), 1, cv2.LINE_AA)
    return np.hstack([frame, panel])
