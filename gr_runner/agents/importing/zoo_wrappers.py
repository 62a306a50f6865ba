"""Decides what becomes of each wrapper that a saved agent's Zoo config names.

A wrapper goes inside the agent, is left out, or goes around the simulator. An unknown one is never imported untrusted.
"""

import gymnasium as gym

from gr_runner.agents.importing.layouts import ModelFiles
from gr_runner.agents.policy.inputs import Flatten, History, Join, Mask, TimeFeature, Transform
from gr_runner.agents.zoo import values as zoo
from gr_runner.errors import ModelError
from gr_runner.storage.trust.gate import Gate, UntrustedCodeError
from gr_runner.storage.trust.stored_folder import StoredFolder
from gr_runner.tools import console
from gr_runner.types import Json

_INSIDE_THE_AGENT = ("TimeFeatureWrapper", "HistoryWrapper", "HistoryWrapperObsDict", "FlattenObservation")
"""`wrappers_inside` rebuilds these as the agent's preprocessing, so that the dataset keeps raw states."""

_TRAINING_ONLY = (
    *("Monitor", "DoneOnSuccessWrapper", "TruncatedOnSuccessWrapper", "DelayedRewardWrapper", "ActionNoiseWrapper"),
    *("ClipAction", "RecordEpisodeStatistics"),
)
_EVALUATION_ARGUMENTS = {"AtariWrapper": {"clip_reward": False, "terminal_on_life_loss": False}}
"""With these, an episode is a whole game, and its return is the true score."""

# The step limits of environments that the Zoo's agents were trained on, in versions that may not be installed.
_STEP_LIMITS = dict.fromkeys(("PandaReach", "PandaPush", "PandaSlide", "PandaPickAndPlace", "Fetch"), 50)
_STEP_LIMITS["PandaStack"] = 100
_DEFAULT_HORIZON = 1000  # The default of TimeFeatureWrapper.


def hides_velocity(files: ModelFiles) -> list[int]:
    """The components that the agent never saw, if it was trained on one of the Zoo's `NoVel` environments."""
    return zoo.hidden_velocities(str(files.zoo_args.get("env")))


def _env_kwargs(files: ModelFiles) -> Json:
    """The simulator's arguments in the training, apart from those for rendering."""
    kwargs = zoo.mapping(files.zoo_config.get("env_kwargs"), "env_kwargs")
    kwargs = kwargs | zoo.mapping(files.zoo_args.get("env_kwargs"), "env_kwargs")
    return {name: value for name, value in kwargs.items() if name not in ("render", "render_mode")}


def env_changes(files: ModelFiles, own_wrappers: list[str | Json], trusted: bool) -> tuple[Json, list[Json]]:
    """The training's `env_kwargs`, and the wrappers to put around the simulator besides the user's `own_wrappers`."""
    config, where = files.zoo_config, files.weights.parent
    if config.get("vec_env_wrapper"):
        raise ModelError(
            f"{where}: its config names a vec_env_wrapper, {config['vec_env_wrapper']}, which is not supported."
        )
    given, wrappers, remembers = set(map(zoo.listed_name, own_wrappers)), [], False
    for dotted, arguments in zoo.wrappers(config.get("env_wrapper")):
        name = zoo.short_name(dotted)
        if name == "FrameSkip" and remembers:
            raise ModelError(
                f"{where}: its config has a time feature or a history inside FrameSkip, which is not supported."
            )
        remembers = remembers or (name in _INSIDE_THE_AGENT and name != "FlattenObservation")
        if name in (*_INSIDE_THE_AGENT, *_TRAINING_ONLY, *given):
            continue
        if name not in zoo.KNOWN_WRAPPERS and not trusted:
            raise ModelError(
                f"{where}: its config names the wrapper {dotted}, which would run foreign code. List it yourself in "
                "env.wrappers, or, if you trust its author, set model.trust_pickle=true."
            )
        target = zoo.KNOWN_WRAPPERS.get(name, dotted)
        if name == "ResizeObservation" and isinstance(arguments.get("shape"), int):  # As the old gym took it.
            target, arguments = "gymnasium.wrappers.ResizeObservation", {"shape": (arguments["shape"],) * 2}
        wrappers.append({**arguments, **_EVALUATION_ARGUMENTS.get(name, {}), "_target_": target})
    kwargs = _env_kwargs(files)
    if not trusted:
        try:
            Gate().admit(StoredFolder(where), {"kwargs": kwargs})
        except UntrustedCodeError as error:
            raise ModelError(
                f"{where}: in its config, {error.objections[0]}. If you trust its author, set model.trust_pickle=true."
            ) from None
    return kwargs, wrappers


def wrappers_inside(
    files: ModelFiles, action_size: int, env_space: gym.Space | None, env_id: str | None
) -> list[Transform]:
    """The transforms that stand in for the wrappers in a Zoo config."""
    transforms: list[Transform] = [Mask(hidden)] if (hidden := hides_velocity(files)) else []
    time_limit = _env_kwargs(files).get("max_episode_steps")
    for dotted, arguments in zoo.wrappers(files.zoo_config.get("env_wrapper")):
        match zoo.short_name(dotted):
            case "TimeLimit":
                time_limit = arguments.get("max_episode_steps")
            case "TimeFeatureWrapper":
                horizon = time_limit or _registered_limit(files, env_id) or arguments.get("max_steps", _DEFAULT_HORIZON)
                transforms.append(TimeFeature(int(horizon), frozen=bool(arguments.get("test_mode"))))
            case "HistoryWrapper" | "HistoryWrapperObsDict":
                transforms.append(History(arguments.get("horizon", 2), action_size))
            case "FlattenObservation" if env_space is not None:
                transforms.append(Flatten(env_space))
            case "FlattenObservation":
                console.warn(
                    f"{files.weights} flattens observations in the order of their space, which its files do not hold. "
                    "A dict is taken in sorted order; for another, pass gymnasium.spaces.flatten(space, observation)."
                )
                transforms.append(Join())
    return transforms


def _registered_limit(files: ModelFiles, running_on: str | None) -> int | None:
    """The step limit of the environment that the agent was trained on, whatever limit this run sets."""
    trained_on = str(files.zoo_args.get("env"))
    for env_id in (trained_on, running_on):
        if env_id in gym.registry and (registered := gym.registry[env_id].max_episode_steps):
            return int(registered)
    return next((limit for prefix, limit in _STEP_LIMITS.items() if trained_on.startswith(prefix)), None)
