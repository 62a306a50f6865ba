"""From a model's files to an agent, with the inputs that it was trained on."""

from pathlib import Path

import gymnasium as gym

from gr_runner.agents.importing.archive import Archive, needs_trust, read_pickle, refuse_lfs_pointer
from gr_runner.agents.importing.layouts import ModelChoice, ModelFiles, find
from gr_runner.agents.importing.zoo_wrappers import hides_velocity, short_name
from gr_runner.agents.policy.agent import Agent, NetworkAgent, check_spaces
from gr_runner.agents.policy.inputs import (
    FrameStack,
    History,
    Inputs,
    Join,
    Mask,
    Normalization,
    TimeFeature,
    shapes_of,
    training_inputs,
)
from gr_runner.agents.policy.table import TabularAgent
from gr_runner.agents.spec import StoredModel
from gr_runner.agents.store import entry
from gr_runner.config.zoo_recipe import zoo_normalization, zoo_wrappers
from gr_runner.envs.spaces import space_from_json
from gr_runner.errors import ModelError
from gr_runner.types import Json

_STEP_LIMITS = {
    "PandaReach": 50,
    "PandaPush": 50,
    "PandaSlide": 50,
    "PandaPickAndPlace": 50,
    "PandaStack": 100,
    "Fetch": 50,
}
_DEFAULT_HORIZON = 1000  # TimeFeatureWrapper's own.


def load_stored(model: StoredModel, env: gym.Env | None = None) -> Agent:
    return load(find(Path(model.path), ModelChoice()), model.trust_pickle, env)


def load(files: ModelFiles, trusted: bool = False, env: gym.Env | None = None) -> Agent:
    """With `env`, the agent is checked against its spaces."""
    agent: Agent
    if files.manifest is not None and files.weights.name == entry.TABLE_FILE:
        observation_space = space_from_json(files.manifest["observation_space"])
        action_space = space_from_json(files.manifest["action_space"])
        agent = TabularAgent.load(files.weights, observation_space, action_space)
    else:
        agent = _load_network(files, trusted, env)
    if env is not None:
        check_spaces(agent, env.observation_space, env.action_space, str(files.weights))
    return agent


def _load_network(files: ModelFiles, trusted: bool, env: gym.Env | None) -> NetworkAgent:
    from gr_runner.agents.importing.rebuild import hyperparameters, rebuild_policy

    archive = Archive(files.weights, trusted)
    policy, policy_kwargs = rebuild_policy(archive)
    normalization = _normalization(files, archive)
    if (ours := archive.data.get("gr_runner_inputs")) is not None:
        inputs = training_inputs(ours["time_horizon"], normalization, ours["frame_stack"])
    else:
        inputs = _zoo_inputs(files, normalization, gym.spaces.flatdim(policy.action_space), env)
        if "model_class" in archive.data and isinstance(policy.observation_space, gym.spaces.Box):
            inputs.after.append(Join(("observation", "desired_goal")))  # HER before SB3 1.1 was a wrapper.
    if normalization is not None and not inputs.after:
        _check_statistics(files, normalization, policy.observation_space)
    agent = NetworkAgent(files.manifest["algorithm"] if files.manifest else archive.algorithm, policy, inputs)
    agent.hyperparameters = {**hyperparameters(archive, files.zoo_config), "policy_kwargs": policy_kwargs}
    return agent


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
    ours, config = archive.data.get("gr_runner_inputs"), files.zoo_config
    if ours is not None:
        promised = ours["normalized"]
        witness = "it was trained with train.normalize.observations=true"
    elif config:
        promised = zoo_normalization(config.get("normalize"))["norm_obs"]
        witness = f"its config has normalize: {config.get('normalize')}"
    else:
        promised = files.statistics is not None or _saw_normalized(archive)
        witness = "it was trained under VecNormalize"
    if not promised:
        return None
    if files.statistics is None:
        raise ModelError(
            f"{files.weights} needs normalisation statistics ({witness}), but no vecnormalize.pkl or "
            f"{entry.NORMALIZATION_FILE} lies with it in {files.weights.parent}. Without them it would act wrongly. "
            "Copy the model's whole folder."
        )
    refuse_lfs_pointer(files.statistics)
    try:
        if files.statistics.suffix == ".npz":
            return Normalization.load(files.statistics)
        return Normalization.of(read_pickle(files.statistics.read_bytes(), archive.trusted))
    except Exception as error:
        raise needs_trust(files.statistics, f"it is damaged, or is not plain statistics ({error})") from None


def _saw_normalized(archive: Archive) -> bool:
    """An on-policy model keeps a raw copy of an observation only under VecNormalize. Off-policy ones always do."""
    return "buffer_size" not in archive.data and archive.data.get("_last_original_obs") is not None


def _zoo_inputs(
    files: ModelFiles, normalization: Normalization | None, action_size: int, env: gym.Env | None
) -> Inputs:
    inputs = Inputs(normalization=normalization)
    if hidden := hides_velocity(files):
        inputs.before.append(Mask(hidden))
    for dotted, arguments in zoo_wrappers(files.zoo_config.get("env_wrapper")):
        match short_name(dotted):
            case "TimeFeatureWrapper":
                inputs.before.append(TimeFeature(_horizon(files, arguments, env)))
            case "HistoryWrapper" | "HistoryWrapperObsDict":
                inputs.before.append(History(arguments.get("horizon", 2), action_size))
            case "FlattenObservation":
                inputs.before.append(Join())
    if int(files.zoo_config.get("frame_stack") or 1) > 1:
        inputs.after.append(FrameStack(int(files.zoo_config["frame_stack"])))
    return inputs


def _horizon(files: ModelFiles, arguments: Json, env: gym.Env | None) -> int:
    """The registered step limit of the environment that it was trained on, whatever limit this run sets."""
    trained_on = str(files.zoo_args.get("env"))
    running_on = env.spec.id if env and env.spec else None
    for env_id in (trained_on, running_on):
        if env_id in gym.registry and (registered := gym.registry[env_id].max_episode_steps):
            return int(registered)
    for prefix, limit in _STEP_LIMITS.items():
        if trained_on.startswith(prefix):
            return limit
    return int(arguments.get("max_steps", _DEFAULT_HORIZON))
