"""Builds an agent from a model's files, with the preprocessing that it was trained with."""

import functools
from typing import TYPE_CHECKING

import gymnasium as gym

from gr_runner.agents.importing.archive import Archive, needs_trust, read_pickle, refuse_lfs_pointer
from gr_runner.agents.importing.hyperparameters import SavedHyperparameters
from gr_runner.agents.importing.layouts import ModelFiles
from gr_runner.agents.importing.plain_network import plain_network
from gr_runner.agents.importing.zoo_wrappers import wrappers_inside
from gr_runner.agents.policy.agent import Agent, NetworkAgent, check_spaces
from gr_runner.agents.policy.inputs import FrameStack, Inputs, Join, Normalization, TrainingInputs, shapes_of
from gr_runner.agents.policy.table import TabularAgent
from gr_runner.agents.spec import ModelSpec
from gr_runner.agents.store import entry
from gr_runner.agents.zoo import values as zoo
from gr_runner.envs.spaces import space_from_json
from gr_runner.errors import ModelError
from gr_runner.storage.migrations.model_files import restore_statistics
from gr_runner.types import Json

if TYPE_CHECKING:
    from stable_baselines3.common.policies import BasePolicy


def load(
    files: ModelFiles,
    trusted: bool = False,
    spaces: tuple[gym.Space, gym.Space] | None = None,
    env_id: str | None = None,
    spec: ModelSpec | None = None,
) -> Agent:
    """Load an agent. If the `spaces` of its environment's observations and actions are given, check that it fits them.

    With `trusted`, pickled code in the files may run. The `spec` that trained the model names the user's own network
    classes, which then need no trust.
    """
    agent: Agent
    if files.manifest is not None and files.weights.name == entry.TABLE_FILE:
        own_spaces = [space_from_json(files.manifest[name]) for name in ("observation_space", "action_space")]
        agent = TabularAgent.load(files.weights, *own_spaces)
    else:
        agent = SavedAgent(files, trusted, spec.network_classes if spec else {}, spaces[0] if spaces else None, env_id)
    if spaces:
        check_spaces(agent, *spaces, str(files.weights))
    return agent


def load_for(env: gym.Env, files: ModelFiles, trusted: bool, spec: ModelSpec | None = None) -> Agent:
    return load(files, trusted, (env.observation_space, env.action_space), env.spec.id if env.spec else None, spec)


class SavedAgent(NetworkAgent):
    """The agent in an SB3 zip. For a plain MLP of our own, the torch policy is built only if it is asked for."""

    def __init__(
        self, files: ModelFiles, trusted: bool, own_classes: Json, env_space: gym.Space | None, env_id: str | None
    ) -> None:
        self._files, self._archive, self._own_classes = files, Archive(files.weights, trusted), own_classes
        network = (plain_network(self._archive) if files.manifest else None) or self.policy
        inputs = self._saved_inputs(env_space, env_id)
        super().__init__(files.manifest["algorithm"] if files.manifest else self._archive.algorithm, network, inputs)

    @functools.cached_property
    def _rebuilt(self) -> tuple["BasePolicy", Json]:
        from gr_runner.agents.importing.rebuild import rebuild_policy  # This imports torch.

        return rebuild_policy(self._archive, self._own_classes)

    @property
    def policy(self) -> "BasePolicy":
        return self._rebuilt[0]

    @property
    def hyperparameters(self) -> Json:
        """The arguments of the SB3 class that trained it."""
        return {**SavedHyperparameters(self._files, self._archive).with_learned(), "policy_kwargs": self._rebuilt[1]}

    def _saved_inputs(self, env_space: gym.Space | None, env_id: str | None) -> Inputs:
        """`env_space` and `env_id` are the observation space and id of the environment that it acts in, if known."""
        files, data, (space, action_space) = self._files, self._archive.data, self._archive.spaces()
        normalization = _normalization(files, self._archive)
        if (ours := data.get("gr_runner_inputs")) is not None:
            trained_with = TrainingInputs(ours["time_horizon"], ours["frame_stack"], tuple(ours.get("waves", ())))
            inputs = trained_with.around(normalization, space)
        else:
            inputs = Inputs(wrappers_inside(files, gym.spaces.flatdim(action_space), env_space, env_id), normalization)
            if (frames := int(files.zoo_config.get("frame_stack") or 1)) > 1:
                inputs.after.append(FrameStack(frames, space))
            if "model_class" in data and isinstance(space, gym.spaces.Box):
                inputs.after.append(Join(("observation", "desired_goal")))  # HER before SB3 1.1 was a wrapper.
        if normalization is not None and not inputs.after:
            _check_statistics(files, normalization, space)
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
        is_normalized = zoo.normalization(config.get("normalize"))["norm_obs"]
        evidence = f"its config has normalize: {config.get('normalize')}"
    else:
        # An on-policy model keeps a raw copy of an observation only under VecNormalize. Off-policy ones always do.
        kept_raw_copy = "buffer_size" not in archive.data and archive.data.get("_last_original_obs") is not None
        is_normalized = files.statistics is not None or kept_raw_copy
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
        if files.statistics.suffix == ".npz":
            return Normalization.load(files.statistics)
        normalizer = read_pickle(files.statistics.read_bytes(), archive.trusted)
        restore_statistics(normalizer)
        return Normalization.of(normalizer)
    except Exception as error:
        raise needs_trust(files.statistics, f"it is damaged, or is not plain statistics ({error})") from None
