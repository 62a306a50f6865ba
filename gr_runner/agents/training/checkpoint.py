"""A training's checkpoint: its file, and the part of it that holds an SB3 model.

A checkpoint holds only tensors and plain values, so that it loads without running pickled code.
"""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.buffers import BaseBuffer

from gr_runner.tools.files import replacing
from gr_runner.types import state_parts

CHECKPOINT_VERSION = 1
_COUNTERS = (
    "num_timesteps",
    "_n_updates",
    "_episode_num",
    "_n_calls",
    "exploration_rate",
    "_current_progress_remaining",
)


def write_checkpoint(path: Path, content: dict[str, Any]) -> None:
    with replacing(path) as scratch:
        torch.save({"format_version": CHECKPOINT_VERSION, **content}, scratch)


def read_checkpoint(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        if archive.testzip() is not None:  # torch.load skips the checksums.
            raise ValueError("a checksum does not match")
    content = torch.load(path, map_location="cpu", weights_only=True)
    if content["format_version"] > CHECKPOINT_VERSION:
        raise ValueError("it is from a later release")
    return content


def model_state(model: Any) -> dict[str, Any]:
    """An SB3 model's weights, optimisers and counters, and the used part of its replay buffer."""
    _, variables = model._get_torch_save_params()
    state = {
        "parameters": model.get_parameters(),
        "variables": {name: getattr(model, name).detach() for name in variables},
        "counters": {name: np.asarray(getattr(model, name)).item() for name in _COUNTERS if hasattr(model, name)},
    }
    if (buffer := getattr(model, "replay_buffer", None)) is not None:
        used = max(buffer.size(), buffer.n_envs)  # HER also keeps an array with one entry for each environment.
        state["buffer"] = {name: torch.from_numpy(array[:used].copy()) for name, array in _arrays(buffer)}
        state["buffer_position"] = [int(buffer.pos), bool(buffer.full)]
    return state


def restore_model(model: Any, state: dict[str, Any]) -> None:
    vars(model).update(state["counters"])
    model.set_parameters(state["parameters"], device=model.device)
    for name, value in state["variables"].items():
        getattr(model, name).data.copy_(value)


def restore_buffer(buffer: BaseBuffer, state: dict[str, Any]) -> None:
    for name, array in _arrays(buffer):
        array[: len(state["buffer"][name])] = state["buffer"][name].numpy()
    buffer.pos, buffer.full = state["buffer_position"]


def _arrays(buffer: BaseBuffer) -> Iterator[tuple[str, np.ndarray]]:
    for name, value in vars(buffer).items():
        for key, array in state_parts(value).items():
            if isinstance(array, np.ndarray) and array.dtype != object:
                yield f"{name}.{key}", array
