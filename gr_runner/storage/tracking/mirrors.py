"""Sends a run's config, scalars and videos to TensorBoard and Weights & Biases."""

import importlib.util
import io
import itertools
import os
from pathlib import Path

from gr_runner.errors import missing_extra
from gr_runner.storage.tracking.tracker import MetricPoint, Sink
from gr_runner.tools import console
from gr_runner.tools.secrets import masked

_RGB = 3  # TensorBoard's code for the colour space.
_VIDEO_SUFFIX = ".webm"


def check_installed(mirrors: list[str]) -> None:
    for mirror in mirrors:
        if importlib.util.find_spec(mirror) is None:
            raise missing_extra(f"tracking.mirrors=[{mirror}]", mirror)


def open_mirror(mirror: str, directory: Path, project: str, run_name: str) -> Sink:
    if mirror == "tensorboard":
        return TensorBoard(directory / "tensorboard")
    return WeightsAndBiases(directory, project, masked(run_name))


def _as_gif(video: Path) -> tuple[bytes, int, int]:
    """An animated GIF, with its height and width."""
    import cv2
    from PIL import Image

    reader = cv2.VideoCapture(str(video))
    frames = []
    while (frame := reader.read()[1]) is not None:
        frames.append(Image.fromarray(frame[..., ::-1]))  # OpenCV gives blue first.
    milliseconds = 1000 / reader.get(cv2.CAP_PROP_FPS)
    reader.release()
    gif = io.BytesIO()
    frames[0].save(gif, "GIF", save_all=True, append_images=frames[1:], duration=milliseconds, loop=0)
    return gif.getvalue(), frames[0].height, frames[0].width


class TensorBoard:
    name = "TensorBoard"

    def __init__(self, folder: Path) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._writer = SummaryWriter(str(folder))

    def parameters(self, values: dict[str, str]) -> None:
        # TensorBoard reads text as Markdown; indenting makes it a code block.
        lines = "\n".join(f"{key}: {value}" for key, value in values.items()).splitlines()
        self._writer.add_text("config", "\n".join(f"    {line}" for line in lines))

    def scalars(self, points: list[MetricPoint]) -> None:
        for name, value, step in points:
            self._writer.add_scalar(name, value, step)

    def file(self, source: Path, folder: str) -> None:
        """TensorBoard shows video as an animated GIF. Its own encoder would need moviepy."""
        from tensorboard.compat.proto.summary_pb2 import Summary

        if source.suffix == _VIDEO_SUFFIX:
            gif, height, width = _as_gif(source)
            image = Summary.Image(height=height, width=width, colorspace=_RGB, encoded_image_string=gif)
            summary = Summary(value=[Summary.Value(tag=f"videos/{source.stem}", image=image)])
            self._writer._get_file_writer().add_summary(summary)

    def close(self, status: str, error: str | None, is_whole: bool) -> None:
        self._writer.close()


class WeightsAndBiases:
    name = "Weights & Biases"

    def __init__(self, directory: Path, project: str, run_name: str) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        self._wandb = wandb
        # Left alone, W&B also sends the command line and the git remote's address. Either may hold a secret.
        settings = wandb.Settings(
            silent=True,
            console="off",
            init_timeout=30,
            x_disable_stats=True,
            x_disable_meta=True,
            disable_git=True,
            save_code=False,
        )
        with console.silenced():
            self._run = wandb.init(
                dir=directory, project=project, name=run_name, reinit="create_new", settings=settings
            )
        # W&B's own step may only rise, and each agent of a run starts from zero.
        self._run.define_metric("*", step_metric="timesteps")

    def parameters(self, values: dict[str, str]) -> None:
        self._run.config.update(values)

    def scalars(self, points: list[MetricPoint]) -> None:
        for step, group in itertools.groupby(points, key=lambda point: point[2]):
            self._run.log({"timesteps": step, **{name: value for name, value, _ in group}})

    def file(self, source: Path, folder: str) -> None:
        if source.suffix == _VIDEO_SUFFIX:
            self._run.log({f"videos/{source.stem}": self._wandb.Video(str(source), format="webm")})

    def close(self, status: str, error: str | None, is_whole: bool) -> None:
        self._run.finish(exit_code=0 if status == "finished" else 1)
