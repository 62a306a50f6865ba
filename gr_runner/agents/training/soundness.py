"""Whether a training may go on, and be kept: its environments hold to their rules, and its weights are finite."""

import numpy as np
from stable_baselines3.common.vec_env import SubprocVecEnv

from gr_runner.agents.spec import ModelSpec
from gr_runner.agents.training.q_learner import TabularLearner
from gr_runner.agents.training.sb3_learner import Sb3Learner
from gr_runner.errors import UserError

Learner = Sb3Learner | TabularLearner
_INVALID_DISTRIBUTION = "to satisfy the constraint"  # In the words of torch.distributions.


class DivergedError(UserError):
    """Training made a weight, or an output of the policy, NaN or infinite."""


def check_workers(learner: Learner) -> None:
    """Raises the fault that an environment in a worker process has kept."""
    if isinstance(learner, Sb3Learner) and isinstance(workers := learner.model.env.unwrapped, SubprocVecEnv):
        for fault in filter(None, workers.get_attr("fault")):
            raise fault from None


def check_learning(learner: Learner, spec: ModelSpec) -> None:
    check_workers(learner)
    if isinstance(learner, Sb3Learner):
        weights = {name: values.cpu().numpy() for name, values in learner.model.policy.state_dict().items()}
    else:
        weights = {"its Q-table": np.array(list(learner.state()["table"].values()))}
    for name, values in weights.items():
        if not (finite := np.isfinite(values)).all():
            raise _diverged(learner, spec, f"{name} holds {values[~finite][0]}") from None


def explain_failure(error: Exception, learner: Learner, spec: ModelSpec) -> None:
    """Raises the cause, if that is a broken environment or divergence: either makes torch or the simulator fail."""
    check_learning(learner, spec)
    if isinstance(error, ValueError) and _INVALID_DISTRIBUTION in str(error):  # Finite weights can overflow too.
        raise _diverged(learner, spec, "its policy gives no valid distribution") from None


def _diverged(learner: Learner, spec: ModelSpec, sign: str) -> DivergedError:
    return DivergedError(
        f"Training {spec.label} diverged: by step {learner.timesteps:,}, {sign}. "
        "Nothing was cached. Lower algorithm.params.learning_rate. If states or rewards are huge, set "
        "train.normalize.observations=true train.normalize.rewards=true."
    )
