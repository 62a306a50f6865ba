"""Decides what becomes of each wrapper that a saved agent's Zoo config names.

A wrapper goes inside the agent, is left out, or goes around the simulator. An unknown one is never imported untrusted.
"""

from gr_runner.agents.importing.layouts import ModelFiles
from gr_runner.agents.zoo.values import (
    KNOWN_WRAPPERS,
    hidden_velocities,
    listed_name,
    short_name,
    zoo_mapping,
    zoo_wrappers,
)
from gr_runner.errors import ModelError
from gr_runner.storage.trust.gate import Gate, UntrustedCodeError
from gr_runner.storage.trust.stored_folder import StoredFolder
from gr_runner.types import Json

_INSIDE_THE_AGENT = ("TimeFeatureWrapper", "HistoryWrapper", "HistoryWrapperObsDict", "FlattenObservation")
"""`agent_inputs` rebuilds these as the agent's preprocessing, so that the dataset keeps raw states."""

_TRAINING_ONLY = (
    *("Monitor", "DoneOnSuccessWrapper", "TruncatedOnSuccessWrapper", "DelayedRewardWrapper", "ActionNoiseWrapper"),
    *("ClipAction", "RecordEpisodeStatistics"),
)
_EVALUATION_ARGUMENTS = {"AtariWrapper": {"clip_reward": False, "terminal_on_life_loss": False}}
"""With these, an episode is a whole game, and its return is the true score."""


def hides_velocity(files: ModelFiles) -> list[int]:
    """The components that the agent never saw, if it was trained on one of the Zoo's `NoVel` environments."""
    return hidden_velocities(str(files.zoo_args.get("env")))


def env_kwargs(files: ModelFiles) -> Json:
    """The simulator's arguments in the training, apart from those for rendering."""
    kwargs = zoo_mapping(files.zoo_config.get("env_kwargs"), "env_kwargs")
    kwargs = kwargs | zoo_mapping(files.zoo_args.get("env_kwargs"), "env_kwargs")
    return {name: value for name, value in kwargs.items() if name not in ("render", "render_mode")}


def env_changes(files: ModelFiles, own_wrappers: list[str | Json], trusted: bool) -> tuple[Json, list[Json]]:
    """The training's `env_kwargs`, and the wrappers to put around the simulator besides the user's `own_wrappers`."""
    config, where = files.zoo_config, files.weights.parent
    if config.get("vec_env_wrapper"):
        raise ModelError(
            f"{where}: its config names a vec_env_wrapper, {config['vec_env_wrapper']}, which is not supported."
        )
    given, wrappers, remembers = set(map(listed_name, own_wrappers)), [], False
    for dotted, arguments in zoo_wrappers(config.get("env_wrapper")):
        name = short_name(dotted)
        if name == "FrameSkip" and remembers:
            raise ModelError(
                f"{where}: its config has a time feature or a history inside FrameSkip, which is not supported."
            )
        remembers = remembers or (name in _INSIDE_THE_AGENT and name != "FlattenObservation")
        if name in (*_INSIDE_THE_AGENT, *_TRAINING_ONLY, *given):
            continue
        if name not in KNOWN_WRAPPERS and not trusted:
            raise ModelError(
                f"{where}: its config names the wrapper {dotted}, which would run foreign code. List it yourself in "
                "env.wrappers, or, if you trust its author, set model.trust_pickle=true."
            )
        target = KNOWN_WRAPPERS.get(name, dotted)
        if name == "ResizeObservation" and isinstance(arguments.get("shape"), int):  # As the old gym took it.
            target, arguments = "gymnasium.wrappers.ResizeObservation", {"shape": (arguments["shape"],) * 2}
        wrappers.append({**arguments, **_EVALUATION_ARGUMENTS.get(name, {}), "_target_": target})
    kwargs = env_kwargs(files)
    if not trusted:
        try:
            Gate().admit(StoredFolder(where), {"kwargs": kwargs})
        except UntrustedCodeError as error:
            raise ModelError(
                f"{where}: in its config, {error.objections[0]}. If you trust its author, set model.trust_pickle=true."
            ) from None
    return kwargs, wrappers
