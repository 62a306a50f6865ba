"""Refuses settings that cannot be trained together, or in a given environment. Imports no torch."""

from collections.abc import Sequence

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gr_runner.agents.checks.network import check_network
from gr_runner.agents.spec import ModelSpec
from gr_runner.config.params import is_episodic
from gr_runner.envs.building import override_adding
from gr_runner.envs.checks.values import simulator_name
from gr_runner.envs.spaces import action_kind, has_goal, has_whole_numbers, is_picture, parts_of
from gr_runner.envs.wrappers import FlatPictures
from gr_runner.errors import ConfigError, SimulatorError, describe

_SMALLEST_PICTURE_SIDE = 36  # In pixels. The three convolutions of SB3's CNN leave nothing of a smaller picture.
_TRIAL_GOALS = 5


def check_learner(spec: ModelSpec, env: gym.Env) -> None:
    """Raises a UserError if the spec cannot be trained in `env`."""
    train = spec.learning.train
    _check_actions(spec, env.action_space)
    if spec.is_tabular:
        _check_tabular(spec, env)
    if train.her.strategy:
        _check_hindsight(spec, env)
    _check_rewards_and_exploration(spec, env)
    if spec.processes > 1:
        _check_data_parallel(spec)
    if spec.algorithm.is_off_policy:
        _check_replay(spec, env)
    if not spec.is_tabular and spec.parent is None:  # A parent brings its own network and inputs.
        check_network(spec.algorithm, spec.params)
        _check_inputs(spec, env.observation_space)
        _check_picture_size(spec, env.observation_space)
        check_preprocessing(spec, train.waves, train.frame_stack, train.normalize.observations)


def _check_actions(spec: ModelSpec, space: spaces.Space) -> None:
    algorithm, kind = spec.learning.algorithm, str(action_kind(space))
    fits = kind in algorithm.actions
    others = "sac, td3 or ppo" if kind == "continuous" else "dqn, ppo or q_learning"
    if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        kind, is_bits = "several choices at once", isinstance(space, spaces.MultiBinary)
        others = "ppo, a2c or trpo" if is_bits else "ppo, a2c, trpo or recurrent_ppo"
        # sb3-contrib's recurrent buffer keeps bits as integers, on which torch's Bernoulli fails.
        fails_on_bits = is_bits and spec.algorithm.family == "RecurrentPPO"
        fits = {"continuous", "discrete"} <= set(algorithm.actions) and not fails_on_bits
    if not fits:
        raise ConfigError(
            f"algorithm={algorithm.name} does not fit the action space {space}, which is {kind}. Use {others}."
        )
    if spec.parent is None and spec.params.get("use_sde") and kind != "continuous":
        raise ConfigError("algorithm.params.use_sde=true needs continuous actions. Set algorithm.params.use_sde=false.")


def _check_tabular(spec: ModelSpec, env: gym.Env) -> None:
    train, parts = spec.learning.train, parts_of(env.observation_space).values()
    if not (all(map(has_whole_numbers, parts)) or spec.domain.has_whole_states()):
        raise ConfigError(
            "algorithm=q_learning needs observations made of whole numbers, and these are continuous. Use dqn or ppo."
        )
    if train.time_feature or train.frame_stack > 1 or train.waves or train.callbacks:
        raise ConfigError(
            "algorithm=q_learning takes no train.time_feature, train.frame_stack, train.waves or train.callbacks. "
            "Remove them."
        )


def _check_hindsight(spec: ModelSpec, env: gym.Env) -> None:
    train, name = spec.learning.train, spec.learning.algorithm.name
    her = f"train.her.strategy={train.her.strategy}"
    if not spec.algorithm.is_off_policy:
        raise ConfigError(
            f"{her} needs a replay buffer, and {name} has none. Set train.her.strategy=null, or use sac, td3 or dqn."
        )
    if not has_goal(env.observation_space):
        raise ConfigError(f"{her} needs observations with achieved_goal and desired_goal. Set train.her.strategy=null.")
    if train.reward == "progress" or train.frame_stack > 1:
        raise ConfigError(
            f"{her} cannot relabel train.reward=progress or train.frame_stack. Use train.reward=sparse, and no stack."
        )
    if train.reward == "simulator":
        if train.action_repeat > 1 or not env.has_wrapper_attr("compute_reward"):
            raise ConfigError(
                f"{her} with train.reward=simulator needs train.action_repeat=1 and an environment with compute_reward."
            )
        _check_batched_rewards(spec, env)
    smallest = 2 * spec.episode_steps(env) * train.n_envs
    if (spec.params.get("buffer_size") or smallest) < smallest:
        raise ConfigError(
            f"algorithm.params.buffer_size={spec.params['buffer_size']} is too small for HER. "
            f"Set algorithm.params.buffer_size={smallest} or more."
        )


def _check_batched_rewards(spec: ModelSpec, env: gym.Env) -> None:
    """If `compute_reward` gave one number for a batch of goals, NumPy would silently use it for all of them."""
    space = parts_of(env.observation_space)["achieved_goal"]
    goals = np.ones((_TRIAL_GOALS, *(space.shape or (1,))), space.dtype)
    try:
        rewards = env.get_wrapper_attr("compute_reward")(goals, goals.copy(), [{}] * _TRIAL_GOALS)
        fault = None if np.size(rewards) == _TRIAL_GOALS else f"the shape {np.shape(rewards)}"
    except Exception as error:
        fault = describe(error)
    if fault:
        raise SimulatorError(
            f"HER needs `compute_reward` of {simulator_name(spec.domain)} to give a reward for each row of a batch of "
            f"goals, with empty infos. For {_TRIAL_GOALS} rows it gave {fault}. Correct it, or set "
            "train.her.strategy=null."
        )


def check_preprocessing(spec: ModelSpec, waves: Sequence[float], frame_stack: int, normalizes_states: bool) -> None:
    """The last three arguments are those of the spec, or of its parent model."""
    if waves and (spec.learning.train.her.strategy or spec.uses_dynamics):
        raise ConfigError(
            "An agent with train.waves cannot train with HER, curiosity or guidance. Set train.her.strategy=null "
            "curiosity=none guidance.alpha=null, or train one from nothing with train.waves=[]."
        )
    if (
        spec.algorithm.is_off_policy
        and frame_stack > 1
        and (normalizes_states or spec.learning.train.normalize.rewards)
    ):
        raise ConfigError(
            "SB3's replay buffers cannot hold normalised, stacked frames. Set train.frame_stack=1, or both "
            "train.normalize.observations=false and train.normalize.rewards=false."
        )


def _check_rewards_and_exploration(spec: ModelSpec, env: gym.Env) -> None:
    learning, name = spec.learning, spec.learning.algorithm.name
    train, guidance = learning.train, learning.guidance
    if train.reward != "simulator" and not has_goal(env.observation_space):
        raise ConfigError(f"train.reward={train.reward} needs observations with a goal. Use train.reward=simulator.")
    if train.random_actions > 0 and not spec.algorithm.is_off_policy:
        raise ConfigError(
            f"train.random_actions would break {name}'s on-policy update. Set it to 0, or raise ent_coef."
        )
    if learning.curiosity.name != "none" and not spec.algorithm.is_on_policy:
        raise ConfigError(
            f"curiosity={learning.curiosity.name} rewards whole rollouts, which needs ppo, a2c or trpo, not {name}."
        )
    if guidance.alpha is not None and not can_be_guided(env):
        raise ConfigError(
            "guidance.alpha needs continuous actions, and observations with a goal. Set guidance.alpha=null."
        )
    if guidance.alpha is None and (guidance.final_alpha is not None or guidance.inverse_model is not None):
        raise ConfigError(
            "guidance.final_alpha and guidance.inverse_model have no effect without guidance.alpha. Set it."
        )


def can_be_guided(env: gym.Env) -> bool:
    return isinstance(env.action_space, spaces.Box) and has_goal(env.observation_space)


def _check_data_parallel(spec: ModelSpec) -> None:
    if (
        spec.learning.algorithm.name not in ("ppo", "sac", "td3", "ddpg", "tqc")
        or spec.uses_dynamics
        or spec.params.get("target_kl") is not None
        or is_episodic(spec.params.get("train_freq"))
    ):
        raise ConfigError(
            f"Training over {spec.processes} processes covers ppo, sac, td3, ddpg and tqc, without target_kl, "
            "curiosity, guidance or episodic train_freq. Run it without torchrun."
        )


def _check_replay(spec: ModelSpec, env: gym.Env) -> None:
    train, params = spec.learning.train, spec.params
    n_steps, is_dict = params.get("n_steps") or 1, isinstance(env.observation_space, spaces.Dict)
    if n_steps > 1 and is_dict:
        reason = "HER relabels single steps" if train.her.strategy else "SB3 has none for Dict observations"
        raise ConfigError(
            f"algorithm.params.n_steps={n_steps} asks for n-step returns, and {reason}. Set algorithm.params.n_steps=1."
        )
    if params.get("optimize_memory_usage") and (is_dict or n_steps > 1):
        raise ConfigError(
            "algorithm.params.optimize_memory_usage=true covers neither Dict observations nor n-step returns. "
            "Set algorithm.params.optimize_memory_usage=false, and lower algorithm.params.buffer_size to save memory."
        )
    if is_episodic(params.get("train_freq")) and train.n_envs > 1:
        raise ConfigError(
            f"algorithm.params.train_freq={params['train_freq']} counts the episodes of one environment, and there are "
            f"{train.n_envs}. Set train.n_envs=1, or give train_freq as a number of steps."
        )
    if spec.algorithm.family in ("SAC", "TQC") and params.get("target_update_interval") == 0:  # DQN takes 0 as 1.
        raise ConfigError("algorithm.params.target_update_interval=0: should be greater than 0.")


def _check_inputs(spec: ModelSpec, observations: spaces.Space) -> None:
    train, parts = spec.learning.train, parts_of(observations)
    if spec.algorithm.family == "CrossQ" and isinstance(observations, spaces.Dict):
        raise ConfigError(f"CrossQ has no policy for the observations {observations}. Use sac or tqc.")
    if train.time_feature and not _is_vector(parts.get("", parts.get("observation"))):
        raise ConfigError(
            "train.time_feature=true appends to a vector, and neither the observation nor an entry `observation` in it "
            "is a flat Box. Set train.time_feature=false."
        )
    if train.waves and not all(_is_vector(parts.get(key)) for key in ("observation", "achieved_goal", "desired_goal")):
        raise ConfigError(
            "train.waves needs the entries observation, achieved_goal and desired_goal, each a flat Box. "
            "Set train.waves=[]."
        )
    if train.frame_stack > 1 and not all(isinstance(part, spaces.Box) for part in parts.values()):
        raise ConfigError(
            f"train.frame_stack={train.frame_stack} stacks Box observations, and these are {observations}. "
            "Set train.frame_stack=1."
        )


def _is_vector(space: spaces.Space | None) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 1


def _check_picture_size(spec: ModelSpec, observations: spaces.Space) -> None:
    if str(spec.params.get("policy")).startswith("Mlp") or spec.has_own_extractor:
        return
    for shape in (part.shape or () for part in parts_of(observations).values() if is_picture(part)):
        sides = shape[1:] if np.argmin(shape) == 0 else shape[:2]  # SB3 takes the smallest axis for the channels.
        if min(sides) < _SMALLEST_PICTURE_SIDE:
            fix = override_adding(f"{FlatPictures.__module__}.{FlatPictures.__name__}", spec.domain.wrappers)
            raise ConfigError(
                f"{simulator_name(spec.domain)} gives a picture of {sides[0]}×{sides[1]} pixels, and SB3's CNN needs "
                f"{_SMALLEST_PICTURE_SIDE} a side. To learn from it as a vector, add {fix}."
            )
