"""Whether a learner can be trained in an environment. Imports no torch."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gr_runner.agents.spec import TABULAR_TARGET, ModelSpec, check_trainable
from gr_runner.envs.building import override_adding
from gr_runner.envs.checks.values import simulator_name
from gr_runner.envs.spaces import is_picture, parts_of
from gr_runner.envs.wrappers import FlatPictures
from gr_runner.errors import ConfigError, SimulatorError, describe

_SMALLEST_SIDE = 36  # Of a picture that the three convolutions of SB3's NatureCNN leave something of.
_TRIAL_ROWS = 5


def check_learner(spec: ModelSpec, env: gym.Env) -> None:
    _check_several_choices(spec, env)
    check_trainable(spec, env)
    _check_pictures(spec, env)
    if spec.learning.train.her.strategy and spec.learning.train.reward == "simulator":
        _check_relabelled_rewards(spec, env)


def has_own_extractor(spec: ModelSpec) -> bool:
    """Whether something other than SB3's default may read the observations."""
    params = spec.learning.algorithm.params
    return "features_extractor_class" in (params.get("policy_kwargs") or {}) or "." in str(params.get("policy"))


def _check_several_choices(spec: ModelSpec, env: gym.Env) -> None:
    algorithm, space = spec.learning.algorithm, env.action_space
    if not isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        return
    takes_every_kind = {"continuous", "discrete"} <= set(algorithm.actions)
    # sb3-contrib's recurrent buffer keeps bits as integers, on which torch's Bernoulli fails.
    fails_on_bits = isinstance(space, spaces.MultiBinary) and algorithm.target.endswith("RecurrentPPO")
    if fails_on_bits or not takes_every_kind:
        others = "ppo, a2c or trpo" if isinstance(space, spaces.MultiBinary) else "ppo, a2c, trpo or recurrent_ppo"
        raise ConfigError(
            f"algorithm={algorithm.name} does not fit the action space {space}, which is several choices at once. "
            f"Use {others}."
        )


def _check_pictures(spec: ModelSpec, env: gym.Env) -> None:
    algorithm = spec.learning.algorithm
    has_no_cnn = algorithm.target == TABULAR_TARGET or str(algorithm.params.get("policy")).startswith("Mlp")
    if has_no_cnn or has_own_extractor(spec) or spec.parent:
        return
    for shape in (part.shape or () for part in parts_of(env.observation_space).values() if is_picture(part)):
        sides = shape[1:] if np.argmin(shape) == 0 else shape[:2]  # As SB3 guesses where the channels are.
        if min(sides) < _SMALLEST_SIDE:
            fix = override_adding(f"{FlatPictures.__module__}.{FlatPictures.__name__}", spec.domain.wrappers)
            raise ConfigError(
                f"{simulator_name(spec.domain)} gives a picture of {sides[0]}×{sides[1]} pixels, and SB3's CNN needs "
                f"{_SMALLEST_SIDE} a side. To learn from it as a vector, add {fix}."
            )


def _check_relabelled_rewards(spec: ModelSpec, env: gym.Env) -> None:
    """One number for a whole batch would be spread over it without a word."""
    space = parts_of(env.observation_space)["achieved_goal"]
    goals = np.ones((_TRIAL_ROWS, *(space.shape or (1,))), space.dtype)
    try:
        rewards = env.get_wrapper_attr("compute_reward")(goals, goals.copy(), [{}] * _TRIAL_ROWS)
        outcome = None if np.size(rewards) == _TRIAL_ROWS else f"the shape {np.shape(rewards)}"
    except Exception as error:
        outcome = describe(error)
    if outcome:
        raise SimulatorError(
            f"HER needs `compute_reward` of {simulator_name(spec.domain)} to give a reward for each row of a batch of "
            f"goals, with empty infos. For {_TRIAL_ROWS} rows it gave {outcome}. Correct it, or set "
            "train.her.strategy=null."
        )
