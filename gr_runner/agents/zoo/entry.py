"""Translates one entry of an RL Zoo hyperparameter file into our config keys."""

from gr_runner.agents.zoo import values as zoo
from gr_runner.config.literals import brief, is_number, parse_literal
from gr_runner.errors import ConfigError
from gr_runner.types import Json

ZOO_DEFAULTS: Json = {
    "train.n_envs": 1,
    "train.frame_stack": 1,
    "train.time_feature": False,
    "train.normalize.observations": False,
    "train.normalize.rewards": False,
    "train.normalize.clip_observations": 10.0,
    "train.normalize.clip_rewards": 10.0,
    "train.her.strategy": None,
    "train.her.n_sampled_goal": 4,
}
"""The values that our keys need, to train as the Zoo does where an entry leaves a setting out."""

_RENAMED = {"n_envs": "train.n_envs", "frame_stack": "train.frame_stack"}
_NORMALIZE_KEYS = {
    "norm_obs": "train.normalize.observations",
    "norm_reward": "train.normalize.rewards",
    "clip_obs": "train.normalize.clip_observations",
    "clip_reward": "train.normalize.clip_rewards",
}
_NORMALIZE_DEFAULTS = {"training": True, "epsilon": 1e-8, "norm_obs_keys": None}
_SB3_GAMMA = 0.99
_HER_KEYS = {"goal_selection_strategy": "train.her.strategy", "n_sampled_goal": "train.her.n_sampled_goal"}
_REMOVED_FROM_SB3 = ("online_sampling", "max_episode_length")
_FOR_LOGGING = ("Monitor", "RecordEpisodeStatistics")
_UNSUPPORTED = {
    "model_class": "is for the HER of SB3 before 1.1, which the Zoo no longer runs either. Use its sac.yml or tqc.yml",
    "callback": "is not imported from a Zoo file. Move it from the entry to train.callbacks",
    "vec_env_wrapper": "is not supported. Remove it from the entry",
}


def translate(entry: object, own_wrappers: list[object]) -> Json:
    """The dotted keys that the entry sets, with their values. `own_wrappers` are the user's `env.wrappers`."""
    zoo.require_plain(entry, "the entry")
    rest = dict(zoo.mapping(entry, "the entry"))
    for name, reason in _UNSUPPORTED.items():
        if rest.pop(name, None):
            raise ConfigError(f"{name} {reason}.")
    rest.pop("monitor_kwargs", None)  # This only affects the Zoo's logging.
    # Each of these helpers removes the settings that it translates from `rest`.
    values = _normalization(rest) | _replay_buffer(rest) | _noise(rest)
    values |= _wrappers(rest.pop("env_wrapper", None), own_wrappers)
    for name, value in zoo.mapping(rest.pop("env_kwargs", None), "env_kwargs").items():
        values[f"env.kwargs.{_identifier(name)}"] = value
    if "n_timesteps" in rest:
        values["train.timesteps"] = _timesteps(rest.pop("n_timesteps"))
    for name, value in rest.items():
        key = _RENAMED.get(name, f"algorithm.params.{_identifier(name)}")
        values[key] = zoo.mapping(value, name) if name.endswith("_kwargs") else value
    return values


def _identifier(name: str) -> str:
    if not name.isidentifier():
        raise ConfigError(f"{brief(name)} is no parameter's name. Check the entry's spelling and indentation.")
    return name


def _timesteps(value: object) -> object:
    number = parse_literal(value, "n_timesteps") if isinstance(value, str) else value  # YAML 1.1 reads 1e5 as text.
    return int(number) if is_number(number) and number != int(number) else number


def _normalization(rest: Json) -> Json:
    if "normalize" not in rest:
        return {}
    settings = zoo.normalization(rest.pop("normalize"))
    # Rewards are always scaled with the algorithm's gamma. The Zoo does so too, if the entry sets that gamma.
    fixed = {**_NORMALIZE_DEFAULTS, "gamma": settings.get("gamma") if "gamma" in rest else _SB3_GAMMA}
    for name, value in settings.items():
        if name not in _NORMALIZE_KEYS and (name not in fixed or value != fixed[name]):
            raise ConfigError(f"normalize.{name}={brief(value)} is not supported. Remove it from the entry.")
    return {key: settings[name] for name, key in _NORMALIZE_KEYS.items() if name in settings}


def _replay_buffer(rest: Json) -> Json:
    buffer_class = rest.pop("replay_buffer_class", None)
    if buffer_class not in (None, "HerReplayBuffer"):
        raise ConfigError(f"replay_buffer_class {brief(buffer_class)} is not supported. Remove it from the entry.")
    values: Json = {"train.her.strategy": "future"} if buffer_class else {}
    for name, value in zoo.mapping(rest.pop("replay_buffer_kwargs", None), "replay_buffer_kwargs").items():
        # SB3 needs this switched off for optimize_memory_usage. Our replay buffer does not.
        needless = name == "handle_timeout_termination" and (value is True or rest.get("optimize_memory_usage"))
        if name in _HER_KEYS and buffer_class:
            values[_HER_KEYS[name]] = value.lower() if isinstance(value, str) else value
        elif name not in _REMOVED_FROM_SB3 and not needless:
            raise ConfigError(f"replay_buffer_kwargs.{name} is not supported here. Remove it from the entry.")
    return values


def _noise(rest: Json) -> Json:
    if "noise_type" not in rest:
        return {}
    kind, std = rest.pop("noise_type"), rest.pop("noise_std", 0.1)
    if kind is None:
        return {}
    return {"algorithm.params.action_noise.type": str(kind).strip(), "algorithm.params.action_noise.std": std}


def _wrappers(value: object, own: list[object]) -> Json:
    """The user's own wrappers go innermost, except that one with the name of a wrapper in the entry replaces it."""
    named = [
        (dotted, arguments) for dotted, arguments in zoo.wrappers(value) if zoo.short_name(dotted) not in _FOR_LOGGING
    ]
    own_by_name, values = {zoo.listed_name(wrapper): wrapper for wrapper in own}, {}
    if named and zoo.short_name(named[-1][0]) == "TimeFeatureWrapper" and not named[-1][1]:
        named.pop()  # As the outermost wrapper it can go inside the agent, so that the dataset keeps raw states.
        values["train.time_feature"] = "TimeFeatureWrapper" not in own_by_name
    if not named:
        return values
    names = [zoo.short_name(dotted) for dotted, _ in named]
    wrappers = [wrapper for wrapper in own if zoo.listed_name(wrapper) not in names]
    for name, (dotted, arguments) in zip(names, named, strict=True):
        chosen = own_by_name.get(name) or zoo.KNOWN_WRAPPERS.get(name)
        if chosen is None:
            raise ConfigError(
                f"the wrapper {dotted} is unknown, and no class is imported because a Zoo file names it. "
                f"List it yourself, as in env.wrappers=[{dotted}]."
            )
        wrappers.append({**arguments, **(chosen if isinstance(chosen, dict) else {"_target_": chosen})})
    return {**values, "env.wrappers": wrappers}
