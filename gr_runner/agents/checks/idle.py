"""The keys that cannot act in a given training, each with the reason and the fix."""

from collections.abc import Iterator

from gymnasium import spaces

from gr_runner.agents.checks.fast_ppo import PPO_TARGETS
from gr_runner.agents.checks.observations import normalizable_keys
from gr_runner.config.algorithms import Constructor, algorithm_constructor
from gr_runner.config.params import noise_type
from gr_runner.config.schema import LearningSettings, TrainSettings
from gr_runner.envs.spaces import has_goal, parts_of
from gr_runner.types import Json

Idle = Iterator[tuple[tuple[str, ...], str]]
"""Keys or sections, and the words that follow "KEY has no effect"."""

_PARAMS = "algorithm.params."
_POLICY = "algorithm.params.policy_kwargs."
_WITHOUT_SDE = "without gSDE. Set algorithm.params.use_sde=true"
_NEVER = -1  # SB3's `sde_sample_freq` for no new noise within a rollout.


def idle_keys(
    learning: LearningSettings, params: Json, observations: spaces.Space, actions: spaces.Space
) -> dict[str, str]:
    """`params` include the defaults."""
    algorithm, train = algorithm_constructor(learning.algorithm.target), learning.train
    found = [*_training(train), *_exploration(learning, observations)]
    if learning.algorithm.target not in PPO_TARGETS or not train.fast:
        found.append((("train.fast_ppo",), "without algorithm=ppo and train.fast=true. Set those"))
    if algorithm.family is None:
        found += _table(train, learning.algorithm.name)
    else:
        found += [*_normalization(train, observations), *_updates(algorithm, params)]
        if "." not in str(params.get("policy")):  # A policy class of the user's may use its arguments as it likes.
            found += _network(algorithm, params, observations, actions)
    return {key: reason for keys, reason in found for key in keys}


def _training(train: TrainSettings) -> Idle:
    if train.her.strategy is None:
        yield ("train.her",), "without HER. Set train.her.strategy=future"
    if train.stop_at_success is None and train.stop_at_reward is None and train.eval.patience > 1:
        yield ("train.eval.patience",), "without early stopping. Set train.stop_at_reward or train.stop_at_success"


def _table(train: TrainSettings, name: str) -> Idle:
    reason = f"on {name}, which fills a table from one environment. Use algorithm=dqn"
    yield ("train.normalize",), reason
    if train.n_envs > 1:
        yield ("train.n_envs",), reason
    if train.vec_env == "subprocess":
        yield ("train.vec_env",), reason


def _normalization(train: TrainSettings, observations: spaces.Space) -> Idle:
    normalize, scaled = train.normalize, normalizable_keys(observations)
    dependent = ("train.normalize.clip_observations", "train.normalize.tie_goals")
    if not scaled:
        yield ("train.normalize.observations", *dependent), "on images, bits and categories. Use a Box observation"
    elif not normalize.observations and train.init_from is None:
        yield dependent, "on raw observations. Set train.normalize.observations=true"
    if scaled and not {"achieved_goal", "desired_goal"} <= set(scaled):
        yield ("train.normalize.tie_goals",), "without goals to scale. Use an environment that has them"
    if not normalize.rewards:
        yield ("train.normalize.clip_rewards",), "on raw rewards. Set train.normalize.rewards=true"


def _exploration(learning: LearningSettings, observations: spaces.Space) -> Idle:
    curiosity, guidance = learning.curiosity, learning.guidance
    if curiosity.name != "random":
        yield ("curiosity.random_mean", "curiosity.random_std"), "without random rewards. Set curiosity=random"
    if curiosity.name == "none":
        yield ("curiosity.intrinsic_weight", "curiosity.task_weight"), "without curiosity. Set curiosity=forward"
    if curiosity.name == "none" and guidance.alpha is None:
        keys = ("dynamics", "curiosity.freeze_forward", "curiosity.freeze_policy", "curiosity.see_goal")
        yield keys, "without curiosity or guidance. Set curiosity=forward or guidance.alpha"
    elif not has_goal(observations):
        yield ("curiosity.see_goal",), "without a goal in the observation. Use an environment that has one"
    if guidance.inverse_model is not None:
        reason = "on a stored model. Set guidance.inverse_model=null"
        yield ("dynamics.hidden", "curiosity.see_goal"), reason
        if curiosity.name == "none":
            yield ("dynamics.learning_rate", "dynamics.epochs", "curiosity.freeze_forward"), reason


def _updates(algorithm: Constructor, params: Json) -> Idle:
    if "use_sde" in params and not params["use_sde"]:
        yield (_PARAMS + "use_sde_at_warmup",), _WITHOUT_SDE
        if params.get("sde_sample_freq") != _NEVER:
            yield (_PARAMS + "sde_sample_freq",), _WITHOUT_SDE
    if isinstance(noise := params.get("action_noise"), dict) and noise_type(noise) != "normal":
        yield (_PARAMS + "action_noise.clip",), "on this type. Set algorithm.params.action_noise.type=normal"
    one_at_a_time = algorithm.family in ("SAC", "TQC") and params.get("gradient_steps") == 1
    if one_at_a_time and params.get("target_update_interval") != 1:
        reason = (
            "with one update at a time, since SB3 counts it afresh each time. Raise algorithm.params.gradient_steps"
        )
        yield (_PARAMS + "target_update_interval",), reason
    if algorithm.family == "A2C" and not _brings_optimizer(algorithm, params):
        reason = "on another optimiser. Set algorithm.params.use_rms_prop=true, with no policy_kwargs.optimizer_class"
        yield (_PARAMS + "rms_prop_eps",), reason


def _brings_optimizer(algorithm: Constructor, params: Json) -> bool:
    own = algorithm.family == "QRDQN" or (algorithm.family == "A2C" and bool(params.get("use_rms_prop")))
    return own and "optimizer_class" not in (params.get("policy_kwargs") or {})


def _network(algorithm: Constructor, params: Json, observations: spaces.Space, actions: spaces.Space) -> Idle:
    if not params.get("use_sde"):
        yield (_POLICY + "use_expln", _POLICY + "clip_mean"), _WITHOUT_SDE
        if algorithm.is_off_policy:
            yield (_POLICY + "log_std_init",), _WITHOUT_SDE
    if not isinstance(actions, spaces.Box):
        yield (_POLICY + "log_std_init",), "on discrete actions. Use algorithm.params.ent_coef to explore more"
    if _brings_optimizer(algorithm, params):
        reason = f"on {algorithm.family}'s own optimiser. Name one in {_POLICY}optimizer_class"
        yield (_POLICY + "optimizer_kwargs",), reason
    # On other spaces SB3 refuses such arguments itself. With `normalized_image`, a CNN takes planes of floats too.
    has_planes = any(len(part.shape or ()) == 3 for part in parts_of(observations).values())
    if (
        isinstance(observations, spaces.Dict)
        and not has_planes
        and "features_extractor_class" not in (params.get("policy_kwargs") or {})
    ):
        reason = f"without images. Name an extractor in {_POLICY}features_extractor_class"
        yield (_POLICY + "features_extractor_kwargs",), reason
