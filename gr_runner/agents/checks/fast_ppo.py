"""Whether the fast trainer covers a PPO. That enters the cache key, so it is told from the settings, without torch."""

from gymnasium import spaces

from gr_runner.agents.checks.network import library_class
from gr_runner.envs.spaces import is_picture, parts_of
from gr_runner.types import Json

PPO_TARGETS = ("stable_baselines3.PPO", "stable_baselines3.ppo.PPO", "stable_baselines3.ppo.ppo.PPO")
_PLAIN_POLICIES = (None, "MlpPolicy", "MultiInputPolicy")
_PLAIN_EXTRACTORS = ("FlattenExtractor", "CombinedExtractor")


def obstacle_in_parameters(params: Json) -> str | None:
    """Why a PPO with these needs stock SB3, or None."""
    arguments = params.get("policy_kwargs") or {}

    def names(argument: str, *plain: str) -> bool:
        return argument not in arguments or library_class(argument, str(arguments[argument])) in plain

    if params.get("use_sde"):
        return "gSDE"
    if params.get("policy") not in _PLAIN_POLICIES or not names("features_extractor_class", *_PLAIN_EXTRACTORS):
        return "a CNN, or a custom policy class or features extractor"
    if not names("activation_fn", "ReLU", "Tanh"):
        return "activations other than ReLU and Tanh"
    if not names("optimizer_class", "Adam") or not _is_plain_adam(arguments.get("optimizer_kwargs") or {}):
        return "optimisers other than plain Adam"
    if params.get("rollout_buffer_class") is not None:
        return "a custom rollout buffer"
    return None


def _is_plain_adam(options: Json) -> bool:
    return all(name in ("eps", "betas") or not value for name, value in options.items())


def obstacle_in_spaces(observations: spaces.Space, actions: spaces.Space) -> str | None:
    parts = parts_of(observations).values()
    if not all(isinstance(part, spaces.Box | spaces.MultiBinary) and not is_picture(part) for part in parts):
        return "images or discrete observations"
    if not isinstance(actions, spaces.Box | spaces.Discrete):
        return "several choices at once"
    return None
