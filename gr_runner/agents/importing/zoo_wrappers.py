"""What to do about each wrapper that a Zoo config names. Only the ones listed here are ever imported."""

from gr_runner.agents.importing.layouts import ModelFiles
from gr_runner.config.zoo_recipe import zoo_mapping, zoo_wrappers
from gr_runner.errors import ModelError
from gr_runner.types import Json

POLICY_SIDE = ("TimeFeatureWrapper", "HistoryWrapper", "HistoryWrapperObsDict", "FlattenObservation")
"""Rebuilt inside the agent, so that the dataset keeps raw states."""

_TRAINING_ONLY = (
    *("Monitor", "DoneOnSuccessWrapper", "TruncatedOnSuccessWrapper", "DelayedRewardWrapper", "ActionNoiseWrapper"),
    *("ClipAction", "RecordEpisodeStatistics"),
)
_SIMULATOR_SIDE = {
    "AtariWrapper": "stable_baselines3.common.atari_wrappers.AtariWrapper",
    "FlatObsWrapper": "minigrid.wrappers.FlatObsWrapper",
    "ImgObsWrapper": "minigrid.wrappers.ImgObsWrapper",
    "GrayScaleObservation": "gymnasium.wrappers.GrayscaleObservation",
    "GrayscaleObservation": "gymnasium.wrappers.GrayscaleObservation",
    "ResizeObservation": "gymnasium.wrappers.ResizeObservation",
}
_NOT_FOR_REWARDS = {"AtariWrapper": {"clip_reward": False, "terminal_on_life_loss": False}}


_VELOCITIES = {"CartPole": [1, 3], "MountainCar": [1], "Pendulum": [2], "LunarLander": [2, 3, 5]}


def hides_velocity(files: ModelFiles) -> list[int]:
    """The components that the Zoo's `NoVel` environments set to zero, if the agent was trained on one."""
    trained_on = str(files.zoo_args.get("env"))
    for family, components in _VELOCITIES.items():
        if trained_on.startswith(family) and "NoVel" in trained_on:
            return components
    return []


def short_name(dotted: str) -> str:
    return dotted.rpartition(".")[2]


def env_changes(files: ModelFiles, own_wrappers: list[str | Json], trusted: bool) -> tuple[Json, list[Json]]:
    """The `env_kwargs` of the training, and the wrappers that must go around the simulator itself."""
    config, where = files.zoo_config, files.weights.parent
    if config.get("vec_env_wrapper"):
        raise ModelError(
            f"{where}: its config names a vec_env_wrapper, {config['vec_env_wrapper']}, which is not supported."
        )
    given = {short_name(own if isinstance(own, str) else own.get("_target_", "")) for own in own_wrappers}
    wrappers = []
    for dotted, arguments in zoo_wrappers(config.get("env_wrapper")):
        name = short_name(dotted)
        if name in (*POLICY_SIDE, *_TRAINING_ONLY, *given):
            continue
        if name not in _SIMULATOR_SIDE and not trusted:
            raise ModelError(
                f"{where}: its config names the wrapper {dotted}, which would run foreign code. List it yourself in "
                "env.wrappers, or, if you trust its author, set model.trust_pickle=true."
            )
        if name == "ResizeObservation" and isinstance(arguments.get("shape"), int):
            arguments = {"shape": (arguments["shape"],) * 2}
        wrappers.append({**arguments, **_NOT_FOR_REWARDS.get(name, {}), "_target_": _SIMULATOR_SIDE.get(name, dotted)})
    kwargs = zoo_mapping(config.get("env_kwargs"), "env_kwargs")
    kwargs = kwargs | zoo_mapping(files.zoo_args.get("env_kwargs"), "env_kwargs")
    return {name: value for name, value in kwargs.items() if name not in ("render", "render_mode")}, wrappers
