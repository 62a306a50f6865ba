"""Finds the config keys that are idle in a given training: those that would change nothing if they were set."""

from collections.abc import Iterator

from gymnasium import spaces

from gr_runner.agents.spec import ModelSpec
from gr_runner.config.params import noise_type
from gr_runner.envs.spaces import has_goal, is_picture, parts_of

_IdleKeys = Iterator[tuple[list[str], str]]
"""Keys or whole sections, with the reason and the fix that they share."""

_PARAMS = "algorithm.params."
_POLICY = "algorithm.params.policy_kwargs."
_WITHOUT_SDE = "without gSDE. Set algorithm.params.use_sde=true"


def idle_keys(spec: ModelSpec, observations: spaces.Space, actions: spaces.Space) -> dict[str, str]:
    """For each idle key or section, the words that complete the sentence "KEY has no effect ..."."""
    found = [*_in_training(spec), *_in_exploration(spec, observations)]
    if spec.algorithm.family is not None:
        found += [*_in_normalization(spec, observations), *_in_updates(spec)]
        if "." not in str(spec.params.get("policy")):  # A policy class of the user's may use its arguments as it likes.
            found += _in_network(spec, observations, actions)
    return {key: reason for keys, reason in found for key in keys}


def normalizable_keys(space: spaces.Space) -> list[str]:
    """The entries that normalisation scales. Images are scaled by the policy, and bits and categories not at all."""
    return [key for key, part in parts_of(space).items() if isinstance(part, spaces.Box) and not is_picture(part)]


def _in_training(spec: ModelSpec) -> _IdleKeys:
    train = spec.learning.train
    if train.her.strategy is None:
        yield ["train.her"], "without HER. Set train.her.strategy=future"
    if train.stop_at_success is None and train.stop_at_reward is None and train.eval.patience > 1:
        yield ["train.eval.patience"], "without early stopping. Set train.stop_at_reward or train.stop_at_success"
    if not (spec.is_ppo and train.fast):
        yield ["train.fast_ppo"], "without algorithm=ppo and train.fast=true. Set those"
    if spec.algorithm.family is None:
        reason = f"on {spec.learning.algorithm.name}, which fills a table from one environment. Use algorithm=dqn"
        yield ["train.normalize"], reason
        if train.n_envs > 1:
            yield ["train.n_envs"], reason
        if train.vec_env == "subprocess":
            yield ["train.vec_env"], reason


def _in_normalization(spec: ModelSpec, observations: spaces.Space) -> _IdleKeys:
    normalize, scaled = spec.learning.train.normalize, normalizable_keys(observations)
    options = ["train.normalize.clip_observations", "train.normalize.tie_goals"]
    if not scaled:
        yield ["train.normalize.observations", *options], "on images, bits and categories. Use a Box observation"
    elif not normalize.observations and spec.learning.train.init_from is None:
        yield options, "on raw observations. Set train.normalize.observations=true"
    if scaled and not {"achieved_goal", "desired_goal"} <= set(scaled):
        yield ["train.normalize.tie_goals"], "without goals to scale. Use an environment that has them"
    if not normalize.rewards:
        yield ["train.normalize.clip_rewards"], "on raw rewards. Set train.normalize.rewards=true"


def _in_exploration(spec: ModelSpec, observations: spaces.Space) -> _IdleKeys:
    curiosity = spec.learning.curiosity.name
    if curiosity != "random":
        yield ["curiosity.random_mean", "curiosity.random_std"], "without random rewards. Set curiosity=random"
    if curiosity == "none":
        yield ["curiosity.intrinsic_weight", "curiosity.task_weight"], "without curiosity. Set curiosity=forward"
    if not spec.uses_dynamics:
        keys = ["dynamics", "curiosity.freeze_forward", "curiosity.freeze_policy", "curiosity.see_goal"]
        yield keys, "without curiosity or guidance. Set curiosity=forward or guidance.alpha"
    elif not has_goal(observations):
        yield ["curiosity.see_goal"], "without a goal in the observation. Use an environment that has one"
    if spec.learning.guidance.inverse_model is not None:
        reason = "on a stored model. Set guidance.inverse_model=null"
        yield ["dynamics.hidden", "curiosity.see_goal"], reason
        if curiosity == "none":
            yield ["dynamics.learning_rate", "dynamics.epochs", "curiosity.freeze_forward"], reason


def _in_updates(spec: ModelSpec) -> _IdleKeys:
    params, family = spec.params, spec.algorithm.family
    if not params.get("use_sde"):
        yield [_PARAMS + "use_sde_at_warmup"], _WITHOUT_SDE
        if params.get("sde_sample_freq") != -1:  # SB3's spelling of "never".
            yield [_PARAMS + "sde_sample_freq"], _WITHOUT_SDE
    if isinstance(noise := params.get("action_noise"), dict) and noise_type(noise) != "normal":
        yield [_PARAMS + "action_noise.clip"], "on this type of noise. Set algorithm.params.action_noise.type=normal"
    if family in ("SAC", "TQC") and params.get("gradient_steps", 1) == 1 and params.get("target_update_interval") != 1:
        reason = "with one update at a time, since SB3 counts it afresh each time"
        yield [_PARAMS + "target_update_interval"], f"{reason}. Raise algorithm.params.gradient_steps"
    if family == "A2C" and not _sets_own_optimizer(spec):
        reason = "on another optimiser. Set algorithm.params.use_rms_prop=true, with no policy_kwargs.optimizer_class"
        yield [_PARAMS + "rms_prop_eps"], reason


def _sets_own_optimizer(spec: ModelSpec) -> bool:
    """Whether the algorithm chooses an optimiser itself, and overwrites any `optimizer_kwargs` in doing so."""
    family, params = spec.algorithm.family, spec.params
    has_own = family == "QRDQN" or (family == "A2C" and bool(params.get("use_rms_prop", True)))
    return has_own and "optimizer_class" not in (params.get("policy_kwargs") or {})


def _in_network(spec: ModelSpec, observations: spaces.Space, actions: spaces.Space) -> _IdleKeys:
    if not spec.params.get("use_sde"):
        yield [_POLICY + "use_expln", _POLICY + "clip_mean"], _WITHOUT_SDE
        if spec.algorithm.is_off_policy:
            yield [_POLICY + "log_std_init"], _WITHOUT_SDE
    if not isinstance(actions, spaces.Box):
        yield [_POLICY + "log_std_init"], "on discrete actions. Use algorithm.params.ent_coef to explore more"
    if _sets_own_optimizer(spec):
        reason = f"on {spec.algorithm.family}'s own optimiser. Name one in {_POLICY}optimizer_class"
        yield [_POLICY + "optimizer_kwargs"], reason
    # On spaces other than a Dict, SB3 refuses such arguments itself. Any entry with three axes can get a CNN.
    can_have_cnn = any(len(part.shape or ()) == 3 for part in parts_of(observations).values())
    if isinstance(observations, spaces.Dict) and not (can_have_cnn or spec.has_own_extractor):
        reason = f"without images. Name an extractor in {_POLICY}features_extractor_class"
        yield [_POLICY + "features_extractor_kwargs"], reason
