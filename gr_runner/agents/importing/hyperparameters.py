"""Reads the hyperparameters that an SB3 zip was trained with, spelled as `algorithm.params` takes them."""

import contextlib
import functools
import math
from typing import Any

import numpy as np

from gr_runner.agents.importing.archive import Archive
from gr_runner.agents.importing.inert_pickle import origin
from gr_runner.agents.importing.layouts import ModelFiles
from gr_runner.agents.spec import CHANGED_BY_TRAINING
from gr_runner.config.algorithms import STOCK_ALGORITHMS, algorithm_class
from gr_runner.config.literals import is_number
from gr_runner.config.params import SCHEDULED, SET_ELSEWHERE, linear_start
from gr_runner.errors import ModelError
from gr_runner.storage.migrations.model_files import requested_params
from gr_runner.types import Json

_NOT_INHERITED = (*SET_ELSEWHERE, "policy", "policy_kwargs", "verbose", "stats_window_size", "rollout_buffer_kwargs")
_SB3_OU_SETTINGS = (0.15, 0.01)  # theta and dt.


class _UnreadableError(Exception):
    """The value is code, or has no spelling in a config."""


@functools.cache
def _parameter_names() -> list[str]:
    names = dict.fromkeys(name for target in STOCK_ALGORITHMS for name in algorithm_class(target).parameters)
    return [name for name in names if name not in _NOT_INHERITED]


class SavedHyperparameters:
    """`values` has those that could be read, and `unreadable` the names of those that are saved as code."""

    def __init__(self, files: ModelFiles, archive: Archive) -> None:
        self._files, self._archive, self._data = files, archive, archive.data
        self.values: Json = {}
        self.unreadable: list[str] = []
        for name in _parameter_names():
            try:
                if (value := self._read(name)) is not None:
                    self.values[name] = value
            except (_UnreadableError, ModelError, AttributeError, TypeError, ValueError, IndexError):
                self.unreadable.append(name)
        if "gr_runner_inputs" in self._data:
            self._restore_requested()
        # A2C keeps no such attribute, but writes its RMSprop into the policy's arguments.
        if "n_steps" in self._data and not {"batch_size", "buffer_size"} & set(self._data):
            self.values["use_rms_prop"] = "optimizer_class" in (self._data.get("policy_kwargs") or {})

    def _read(self, name: str) -> object:
        saved = self._data.get(name)
        if saved is None:
            return None
        if name == "learning_rate" and (rate := self.written_learning_rate()) is not None:
            return rate
        if name == "train_freq":
            return self._train_freq()
        if name == "rollout_buffer_class" and not isinstance(saved, dict):
            raise _UnreadableError  # SB3 pickles the class. A name in its place would be imported.
        if isinstance(saved, int | float | str):
            return saved
        if name in SCHEDULED:
            return self._schedule(name)
        value = self._archive.record(name)
        if name == "action_noise":
            return _action_noise(value)
        if name == "rollout_buffer_class" and origin(value)[0].startswith(("stable_baselines3.", "sb3_contrib.")):
            return None
        if isinstance(value, np.generic):
            return value.item()
        raise _UnreadableError

    def written_learning_rate(self) -> float | str | None:
        """The rate as text, from the readable part of the zip's JSON or from the Zoo's config."""
        saved = self._data.get("learning_rate")
        if isinstance(saved, dict):
            is_linear = "LinearSchedule" in str(saved.get(":type:")) and "start" in saved
            saved = f"lin_{saved['start']}" if is_linear else None
        return _written_schedule(saved) or _written_schedule(self._files.zoo_config.get("learning_rate"))

    def _schedule(self, name: str) -> float | str | None:
        with contextlib.suppress(_UnreadableError, ModelError):
            return _pickled_schedule(self._archive.record(name))
        config = self._files.zoo_config
        if config and name not in config:  # The Zoo left it at its default.
            return None
        if (written := _written_schedule(config.get(name))) is None:
            raise _UnreadableError
        return written

    def _train_freq(self) -> int | list[object]:
        if (episodes := self._data.get("n_episodes_rollout", -1)) > 0:  # SB3 before 1.0.
            return [int(episodes), "episode"]
        saved = self._archive.record("train_freq")
        if isinstance(saved, int):
            return saved
        count, unit = saved.arguments
        return int(count) if unit.arguments == ("step",) else [int(count), "episode"]

    def _restore_requested(self) -> None:
        """Undo what our training changed, such as a buffer cut to size, so that a child gets the user's values."""
        never_filled = self.values.get("buffer_size", 0) > self._files.timesteps()
        asked = requested_params(self._data, self._files.manifest, never_filled)
        if self.values.get("max_grad_norm") == math.inf:  # Data-parallel training clips by itself.
            del self.values["max_grad_norm"]
        self.values |= {name: asked[name] for name in CHANGED_BY_TRAINING if asked.get(name) is not None}

    def with_learned(self) -> Json:
        """`values`, with the learned entropy coefficient, and the optimiser's last rate if no other is known."""
        values = dict(self.values)
        if str(values.get("ent_coef")).startswith("auto"):  # A child that began at 1 would unlearn its policy.
            with contextlib.suppress(ModelError, KeyError, AttributeError):
                learned = self._archive.tensors("pytorch_variables.pth")["log_ent_coef"].exp().item()
                values["ent_coef"] = f"auto_{learned:.6g}"
        for member in ("policy.optimizer.pth", "actor.optimizer.pth"):
            with contextlib.suppress(ModelError):
                if "learning_rate" not in values and (rate := self._archive.tensors(member)["param_groups"][0]["lr"]):
                    values["learning_rate"] = float(rate)
        return values


def _written_schedule(value: object) -> float | str | None:
    if isinstance(value, str) and linear_start(value) is not None:
        return value
    with contextlib.suppress(ValueError, OverflowError):
        if isinstance(value, int | float | str) and float(value) > 0:
            return float(value)
    return None


def _pickled_schedule(record: Any) -> float | str:
    match origin(record)[1]:
        case "FloatSchedule":
            return _pickled_schedule(record.value_schedule)
        case "ConstantSchedule":
            return float(record.val)
        case "LinearSchedule" if (record.end, record.end_fraction) == (0, 1):
            return f"lin_{float(record.start)}"
        case "SimpleLinearSchedule":  # The Zoo's.
            return f"lin_{float(record.initial_value)}"
    raise _UnreadableError


def _action_noise(record: Any) -> Json:
    kind = origin(record)[1]
    if kind == "VectorizedActionNoise":
        return _action_noise(record._base_noise)
    deviations = np.unique(record._sigma)
    if len(deviations) == 1 and is_number(std := deviations.item()) and not np.any(record._mu):
        if kind == "NormalActionNoise":
            return {"type": "normal", "std": std}
        if kind == "OrnsteinUhlenbeckActionNoise" and (record._theta, record._dt) == _SB3_OU_SETTINGS:
            return {"type": "ornstein-uhlenbeck", "std": std}
    raise _UnreadableError
