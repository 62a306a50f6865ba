"""A recognizer's optional methods that give the same scores as `score` does, but faster or more exactly.

`score_steps` and `follow` are public. The built-in recognizers have two more:

- `stream_steps(observations)` yields the result of `score_steps` in pieces, as (row numbers, rows), to bound memory.
- `as_logits()` returns a copy of the recognizer that leaves out its final softmax.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from gr_runner.config.base import Settings


def find_shortcut(recognizer: object, name: str) -> Callable[..., Any] | None:
    """Returns the method `name`, unless a user's subclass has changed the scores since that method was defined."""
    scoring_methods = {"score"} if name in ("score_steps", "follow") else {"score", "score_steps", "follow"}
    for cls in type(recognizer).__mro__:
        if name in vars(cls):
            return getattr(recognizer, name) if callable(vars(cls)[name]) else None
        if not cls.__module__.startswith("gr_runner.") and scoring_methods & set(vars(cls)):
            return None
    return None


class SoftmaxScores(Settings):
    """A recognizer whose probabilities are a softmax of logits.

    Far behind the best goal, probabilities round to 0. If that goal is ruled out, only the logits can order the rest.
    """

    _gives_logits: bool = False

    def as_logits(self) -> Self:
        copy = self.model_copy()
        copy._gives_logits = True
        return copy

    def _softmax(self, logits: np.ndarray) -> np.ndarray:
        from scipy.special import softmax  # Every job imports this module, and most never need SciPy.

        return logits if self._gives_logits else softmax(logits, axis=-1)
