"""What the algorithm and the user's callbacks record with SB3's logger, as points of the learning curve."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.logger import Logger

_ALGORITHMS_OWN = "train/"
_LEFT_OUT = ("rollout/exploration_rate",)  # DQN's, which follows from the step count.
_RUNS_OWN = (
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
        """Callbacks call this to show their values, and SB3's logger then forgets them."""
        self._dumped |= self.name_to_value
        super().dump(step)

    def take(self) -> dict[str, float]:
        """The last value of each name since the previous call. The algorithm's own stay until it updates them."""
        self.dump()
        values = self._dumped
        self._dumped = {name: value for name, value in values.items() if name.startswith(_ALGORITHMS_OWN)}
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
    return f"callback/{name}" if name.partition("/")[0] in _RUNS_OWN else name
