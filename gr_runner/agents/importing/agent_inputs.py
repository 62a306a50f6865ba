"""Works out a saved agent's preprocessing from its normalisation statistics and the wrappers of its training."""

from pathlib import Path

import gymnasium as gym

from gr_runner.agents.importing.archive import Archive, needs_trust, read_pickle, refuse_lfs_pointer
from gr_runner.agents.importing.layouts import ModelFiles
from gr_runner.agents.importing.zoo_wrappers import env_kwargs, hides_velocity
from gr_runner.agents.policy.inputs import (
    Flatten,
    FrameStack,
    History,
    Inputs,
    Join,
    Mask,
    Normalization,
    TimeFeature,
    TrainingInputs,
    shapes_of,
)
from gr_runner.agents.store import entry
from gr_runner.agents.zoo.values import short_name, zoo_normalization, zoo_wrappers
from gr_runner.errors import ModelError
from gr_runner.storage.migrations.model_files import restore_statistics
from gr_runner.tools import console

# The step limits of environments that the Zoo's agents were trained on, in versions that may not be installed.
_STEP_LIMITS = dict.fromkeys(("PandaReach", "PandaPush", "PandaSlide", "PandaPickAndPlace", "Fetch"), 50)
_STEP_LIMITS["PandaStack"] = 100
_DEFAULT_HORIZON = 1000  # The default of TimeFeatureWrapper.


def inputs_of(files: ModelFiles, archive: Archive, env_space: gym.Space | None, env_id: str | None) -> Inputs:
    """`env_space` and `env_id` are the observation space and id of the environment that it will act in, if known."""
    observation_space, action_space = archive.spaces()
    normalization = _normalization(files, archive)
    if (ours := archive.data.get("gr_runner_inputs")) is not None:
        trained_with = TrainingInputs(ours["time_horizon"], ours["frame_stack"], tuple(ours.get("waves", ())))
        inputs = trained_with.around(normalization, observation_space)
    else:
        inputs = _zoo_inputs(files, gym.spaces.flatdim(action_space), env_space, env_id)
        inputs.normalization = normalization
        if (frames := int(files.zoo_config.get("frame_stack") or 1)) > 1:
            inputs.after.append(FrameStack(frames, observation_space))
        if "model_class" in archive.data and isinstance(observation_space, gym.spaces.Box):
            inputs.after.append(Join(("observation", "desired_goal")))  # HER before SB3 1.1 was a wrapper.
    if normalization is not None and not inputs.after:
        _check_statistics(files, normalization, observation_space)
    return inputs


def _check_statistics(files: ModelFiles, normalization: Normalization, space: gym.Space) -> None:
    described = {key: mean.shape for key, mean in normalization.mean.items()}
    seen = shapes_of(space)
    # Sorted, since a policy may take an image with its channels first.
    if any(sorted(shape) != sorted(seen.get(key, ())) for key, shape in described.items()):
        raise ModelError(
            f"{files.statistics} is of another model: it describes {described}, "
            f"and {files.weights.name} takes {seen}. Put the model's own statistics beside it."
        )


def _normalization(files: ModelFiles, archive: Archive) -> Normalization | None:
    """The statistics, if the files show that the agent was trained with any. Raises ModelError if they are missing."""
    ours, config = archive.data.get("gr_runner_inputs"), files.zoo_config
    if ours is not None:
        is_normalized = ours["normalized"]
        evidence = "it was trained with train.normalize.observations=true"
    elif config:
        is_normalized = zoo_normalization(config.get("normalize"))["norm_obs"]
        evidence = f"its config has normalize: {config.get('normalize')}"
    else:
        is_normalized = files.statistics is not None or _saw_normalized(archive)
        evidence = "it was trained under VecNormalize"
    if not is_normalized:
        return None
    if files.statistics is None:
        raise ModelError(
            f"{files.weights} needs normalisation statistics ({evidence}), but no vecnormalize.pkl or "
            f"{entry.NORMALIZATION_FILE} lies with it in {files.weights.parent}. Without them it would act wrongly. "
            "Copy the model's whole folder."
        )
    refuse_lfs_pointer(files.statistics)
    try:
        return _read_statistics(files.statistics, archive.trusted)
    except Exception as error:
        raise needs_trust(files.statistics, f"it is damaged, or is not plain statistics ({error})") from None


def _saw_normalized(archive: Archive) -> bool:
    """An on-policy model keeps a raw copy of an observation only under VecNormalize. Off-policy ones always do."""
    return "buffer_size" not in archive.data and archive.data.get("_last_original_obs") is not None


def _read_statistics(path: Path, trusted: bool) -> Normalization | None:
    if path.suffix == ".npz":
        return Normalization.load(path)
    normalizer = read_pickle(path.read_bytes(), trusted)
    restore_statistics(normalizer)
    return Normalization.of(normalizer)


def _zoo_inputs(files: ModelFiles, action_size: int, env_space: gym.Space | None, env_id: str | None) -> Inputs:
    """The transforms that stand in for the wrappers in a Zoo config."""
    inputs, time_limit = Inputs(), env_kwargs(files).get("max_episode_steps")
    if hidden := hides_velocity(files):
        inputs.before.append(Mask(hidden))
    for dotted, arguments in zoo_wrappers(files.zoo_config.get("env_wrapper")):
        match short_name(dotted):
            case "TimeLimit":
                time_limit = arguments.get("max_episode_steps")
            case "TimeFeatureWrapper":
                horizon = time_limit or _registered_limit(files, env_id) or arguments.get("max_steps", _DEFAULT_HORIZON)
                inputs.before.append(TimeFeature(int(horizon), frozen=bool(arguments.get("test_mode"))))
            case "HistoryWrapper" | "HistoryWrapperObsDict":
                inputs.before.append(History(arguments.get("horizon", 2), action_size))
            case "FlattenObservation" if env_space is not None:
                inputs.before.append(Flatten(env_space))
            case "FlattenObservation":
                console.warn(
                    f"{files.weights} flattens observations in the order of their space, which its files do not hold. "
                    "A dict is taken in sorted order; for another, pass gymnasium.spaces.flatten(space, observation)."
                )
                inputs.before.append(Join())
    return inputs


def _registered_limit(files: ModelFiles, running_on: str | None) -> int | None:
    """The step limit of the environment that the agent was trained on, whatever limit this run sets."""
    trained_on = str(files.zoo_args.get("env"))
    for env_id in (trained_on, running_on):
        if env_id in gym.registry and (registered := gym.registry[env_id].max_episode_steps):
            return int(registered)
    return next((limit for prefix, limit in _STEP_LIMITS.items() if trained_on.startswith(prefix)), None)
