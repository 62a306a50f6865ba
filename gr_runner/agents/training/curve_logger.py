"""An SB3 logger that keeps what the algorithm and the user's callbacks record, for the learning curve."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.logger import Logger

_ALGORITHM_PREFIX = "train/"
_LEFT_OUT = ("rollout/exploration_rate",)  # DQN logs this, and it follows from the step count.
_RESERVED_SECTIONS = (
    "eval",
    "eval_guided",
    "rollout",
    "goal",
    "model",
    "recognition",
    "seconds",
    "curiosity",
    "dynamics",
    "guidance",
)
_NUMBER_KINDS = "biuf"


class CurveLogger(Logger):
    def __init__(self, warn: Callable[[str], None]) -> None:
        super().__init__(None, [])
        self._dumped: dict[str, object] = {}
        self._warn = warn

    def dump(self, step: int = 0) -> None:
        """Callbacks call this to print their values. SB3's logger would then forget them, so they are kept here."""
        self._dumped |= self.name_to_value
        super().dump(step)

    def take(self) -> dict[str, float]:
        """The last value of each name since the previous call. The algorithm's values stay until it updates them."""
        self.dump()
        values = self._dumped
        self._dumped = {name: value for name, value in values.items() if name.startswith(_ALGORITHM_PREFIX)}
        numbers = {name: self._number(name, value) for name, value in values.items() if name not in _LEFT_OUT}
        return {_curve_name(name): number for name, number in numbers.items() if number is not None}

    def _number(self, name: str, value: Any) -> float | None:
        if isinstance(value, torch.Tensor) and value.numel() == 1:
            return float(value.item())
        if isinstance(value, int | float | np.generic | np.ndarray):
            array = np.asarray(value)
            if array.size == 1 and array.dtype.kind in _NUMBER_KINDS:
                return float(array.item())
        self._warn(f"A callback logs {name} as a {type(value).__name__}. Only single numbers reach the curve.")
        return None


def _curve_name(name: str) -> str:
    """A callback's `eval/success_rate` must not pass for the run's, which decides when training stops."""
    return f"callback/{name}" if name.partition("/")[0] in _RESERVED_SECTIONS else name
