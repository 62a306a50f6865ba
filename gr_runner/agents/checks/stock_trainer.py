"""A training with callbacks is left to stock SB3, because a callback can change any part of the model."""

from gr_runner.config.algorithms import SB3_PACKAGES
from gr_runner.types import Json

_SWITCH_OF_FAST_TRAINER = {"SAC": "fast", "TD3": "fast", "DDPG": "fast", "TQC": "fast", "PPO": "fast_ppo"}


def leave_callbacks_to_stock_sb3(values: Json) -> None:
    """Switches the fast trainer off in a resolved config, for the actor and for the recognizer's agents.

    The switch is part of the record and of the cache key. So the record names the trainer that ran, and a model that
    the fast trainer once made with these callbacks is not taken from the cache.
    """
    trainings = [values] if values["data"]["path"] is None else []
    if isinstance(agent := values["recognizer"].get("agent"), dict):
        trainings.append(agent)
    for training in trainings:
        target = str(training["algorithm"].get("_target_"))
        switch = _SWITCH_OF_FAST_TRAINER.get(target.rpartition(".")[2])
        if switch and target.partition(".")[0] in SB3_PACKAGES and training["train"].get("callbacks"):
            training["train"][switch] = False
