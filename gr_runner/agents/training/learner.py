"""The two kinds of learner, and the check that a learner's weights and environments are still sound."""

import numpy as np

from gr_runner.agents.spec import ModelSpec
from gr_runner.agents.training.q_learner import TabularLearner
from gr_runner.agents.training.sb3_learner import Sb3Learner
from gr_runner.errors import UserError

Learner = Sb3Learner | TabularLearner
"""Both have the same methods, which `Sb3Learner` documents."""


class DivergedError(UserError):
    """Training made a weight, or an output of the policy, NaN or infinite."""


def check_soundness(learner: Learner, spec: ModelSpec, failure: Exception | None = None) -> None:
    """Raises if an environment has broken its rules or the training has diverged. Either may explain a `failure`."""
    learner.check_workers()
    sign = None
    if isinstance(failure, ValueError) and "to satisfy the constraint" in str(failure):  # From torch.distributions.
        sign = "its policy gives no valid distribution"  # Finite weights can still overflow.
    for name, values in learner.weights().items():
        if not (finite := np.isfinite(values)).all():
            sign = f"{name} holds {values[~finite][0]}"
            break
    if sign:
        raise DivergedError(
            f"Training {spec.label} diverged: by step {learner.timesteps:,}, {sign}. "
            "Nothing was cached. Lower algorithm.params.learning_rate. If states or rewards are huge, set "
            "train.normalize.observations=true train.normalize.rewards=true."
        ) from None
