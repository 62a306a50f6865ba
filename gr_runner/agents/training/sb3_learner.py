"""Training with Stable-Baselines3, in stretches that each start from a fresh seed and fresh episodes."""

import copy
import math
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import BaseBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecMonitor

from gr_runner.agents.policy.agent import Agent, NetworkAgent
from gr_runner.agents.policy.inputs import Inputs, TrainingInputs
from gr_runner.agents.spec import FIXED_BY_PARENT, ModelSpec
from gr_runner.agents.store import entry
from gr_runner.agents.training.distributed import World
from gr_runner.agents.training.fast.mixin import FastUpdates, obstacle
from gr_runner.agents.training.fast.ppo import FastPpo
from gr_runner.agents.training.logged import CurveLogger
from gr_runner.agents.training.normalizer import Normalizer
from gr_runner.agents.training.sb3_model import build_model, vector_env, why_idle
from gr_runner.config.base import build
from gr_runner.tools import console, seeding
from gr_runner.types import Policy, state_parts

_COUNTERS = (
    "num_timesteps",
    "_n_updates",
    "_episode_num",
    "_n_calls",
    "exploration_rate",
    "_current_progress_remaining",
)
_SB3_GAMMA = 0.99
_STEPS_PER_PROGRESS = 64


class _Stop(Exception):
    pass


class Sb3Learner:
    def __init__(self, spec: ModelSpec, world: World, episode_steps: int, parent: Agent | None) -> None:
        self._spec, self._world, train = spec, world, spec.learning.train
        params = dict(spec.learning.algorithm.params)
        time_horizon, normalize = episode_steps * train.action_repeat if train.time_feature else None, train.normalize
        self._own_inputs = TrainingInputs(time_horizon, train.frame_stack, tuple(train.waves))
        observations, clip = normalize.observations, normalize.clip_observations
        if isinstance(parent, NetworkAgent):
            params = self._inherit(parent, params)
            inherited = parent.inputs.normalization
            observations = inherited is not None
            if inherited is not None:
                clip = inherited.clip

        env: VecEnv = VecMonitor(vector_env(spec, self._own_inputs))
        self._exploration = None
        if spec.uses_dynamics:
            from gr_runner.agents.curiosity.exploration import Exploration

            env = self._exploration = Exploration(env, spec)
        self._normalizer = None
        if observations or normalize.rewards:
            env = self._normalizer = Normalizer(
                env,
                observations,
                normalize.tie_goals,
                clip_obs=clip,
                gamma=params.get("gamma", _SB3_GAMMA),
                norm_reward=normalize.rewards,
                clip_reward=normalize.clip_rewards,
            )
        if self._own_inputs.frame_stack > 1:
            env = VecFrameStack(env, self._own_inputs.frame_stack)
        self.model = build_model(spec, env, params, episode_steps)
        self.warnings: list[str] = []
        if idleness := why_idle(spec, self.model):
            self._warn(idleness)
        self._logger = CurveLogger(self._warn)
        self.model.set_logger(self._logger)
        self.model.gr_runner_inputs = {  # Now, since a callback may save the model at any time.
            **self._own_inputs._asdict(),
            "normalized": self._inputs().normalization is not None,
        }
        self._user_callbacks = [build(callback, "train.callbacks") for callback in train.callbacks]
        if isinstance(parent, NetworkAgent):
            self.model.policy.load_state_dict(parent.policy.state_dict())
            if self._normalizer and parent.inputs.normalization:
                self._normalizer.adopt(parent.inputs.normalization)
        self._resumed_state: dict[str, Any] | None = None

    def _warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            console.warn(message)

    def _inherit(self, parent: NetworkAgent, params: dict[str, Any]) -> dict[str, Any]:
        """The parent fixes the network and its inputs, and lends the hyperparameters that the config leaves open."""
        self._own_inputs = parent.inputs.for_training()
        accepted = self._spec.algorithm.parameters
        lent = {name: value for name, value in parent.hyperparameters.items() if name in accepted}
        fixed: dict[str, object] = {name: lent[name] for name in FIXED_BY_PARENT if name in lent}
        return {**lent, **params, **copy.deepcopy(fixed), "policy": type(parent.policy)}

    @property
    def timesteps(self) -> int:
        return int(self.model.num_timesteps) * self._world.size

    def learn(
        self,
        total: int,
        every: int,
        at_boundary: Callable[[], bool],
        on_progress: Callable[[], object],
        between_updates: Callable[[], object] | None = None,
    ) -> None:
        """Train to `total` steps. `at_boundary` is called about every `every` steps, and returns whether to go on."""
        model, size = self.model, self._world.size
        self._prepare_updates()
        stretches = _Stretches(self, math.ceil(every / size), at_boundary, on_progress, between_updates)
        callbacks = [stretches, *self._user_callbacks]
        if self._exploration:
            callbacks.append(self._exploration.callback())
        model._last_obs = ()  # Anything but None keeps `learn` from resetting: the first stretch does that.
        try:
            model.learn(math.ceil(total / size) - model.num_timesteps, callbacks, None, reset_num_timesteps=False)
        except _Stop:
            for callback in self._user_callbacks:
                callback.on_training_end()

    def _prepare_updates(self) -> None:
        model = self.model
        if isinstance(model, FastUpdates | FastPpo):
            if reason := self._spec.ppo_obstacle or obstacle(model, self._user_callbacks):
                console.say(f"  Using stock SB3's update: the fast one does not cover {reason}.")
            elif isinstance(model, FastUpdates) or self._spec.is_fast_ppo:
                model.accelerate()
        self._world.join(model, self._normalizer)

    def begin_stretch(self) -> None:
        """Nothing but the saved state carries over, so a resumed training equals an unbroken one bit for bit."""
        model = self.model
        seed = seeding.derive(self._spec.learning.train.seed, "stretch", self._world.rank, int(model.num_timesteps))
        model.set_random_seed(seed)
        model._last_obs = model.env.reset()
        model._last_episode_starts = np.ones(model.n_envs, dtype=bool)
        if self._normalizer:
            model._last_original_obs = self._normalizer.get_original_obs()
        if model.action_noise is not None:
            model.action_noise.reset()
        if model.use_sde:
            model.policy.reset_noise(model.n_envs)
        model.ep_info_buffer.clear()
        model.ep_success_buffer.clear()

    def end_stretch(self) -> None:
        buffer = getattr(self.model, "replay_buffer", None)
        if isinstance(buffer, HerReplayBuffer):
            with warnings.catch_warnings(action="ignore"):
                buffer.truncate_last_trajectory()
        elif buffer is not None:
            running = buffer.dones[buffer.pos - 1] == 0
            buffer.dones[buffer.pos - 1, running] = buffer.timeouts[buffer.pos - 1, running] = 1

    def begin_rollout(self) -> None:
        if self._resumed_state is not None:
            self._finish_restoring(self._resumed_state)
            self._resumed_state = None
        self._world.share_statistics(self._normalizer)

    def scalars(self) -> dict[str, float]:
        model = self.model
        if isinstance(model, FastUpdates):
            model.record_losses()
        scalars = self._logger.take()
        if self.model.ep_info_buffer:
            scalars["train/episode_return"] = float(np.mean([episode["r"] for episode in self.model.ep_info_buffer]))
            scalars["train/episode_length"] = float(np.mean([episode["l"] for episode in self.model.ep_info_buffer]))
        return scalars | (self._exploration.scalars() if self._exploration else {})

    def _inputs(self) -> Inputs:
        normalization = self._normalizer.frozen() if self._normalizer else None
        return self._own_inputs.around(normalization, self.model.observation_space)

    def policies(self) -> dict[str, Policy]:
        """What to evaluate, by the prefix of its metrics."""
        agent = NetworkAgent(self._spec.learning.algorithm.name, self.model.policy, self._inputs())
        guided = self._exploration.guided(agent) if self._exploration else None
        return {"eval": agent, "eval_guided": guided} if guided else {"eval": agent}

    def save(self, folder: Path) -> None:
        self.model.save(folder / entry.NETWORK_FILE)
        if (normalization := self._inputs().normalization) is not None:
            normalization.save(folder / entry.NORMALIZATION_FILE)
        if self._exploration:
            self._exploration.save(folder)

    def state(self) -> dict[str, Any]:
        """Tensors and plain values only, so that it loads without running pickled code."""
        model, buffer = self.model, getattr(self.model, "replay_buffer", None)
        _, variables = model._get_torch_save_params()
        state = {
            "parameters": model.get_parameters(),
            "variables": {name: getattr(model, name).detach() for name in variables},
            "counters": {name: np.asarray(getattr(model, name)).item() for name in _COUNTERS if hasattr(model, name)},
        }
        if buffer is not None:
            used = {name: array[: max(buffer.size(), buffer.n_envs)] for name, array in _buffer_arrays(buffer)}
            state["buffer"] = {name: torch.from_numpy(array.copy()) for name, array in used.items()}
            state["buffer_position"] = [int(buffer.pos), bool(buffer.full)]
        return state | self._wrappers_state()

    def policy_state(self) -> dict[str, Any]:
        """A copy of what `policies` depend on."""
        weights = {name: values.to("cpu", copy=True) for name, values in self.model.policy.state_dict().items()}
        return {"weights": weights, **copy.deepcopy(self._wrappers_state())}

    def rewind(self, state: dict[str, Any]) -> None:
        """To a `policy_state`, once training has ended."""
        self.model.policy.load_state_dict(state["weights"])
        self._restore_wrappers(state)

    def _wrappers_state(self) -> dict[str, Any]:
        state: dict[str, Any] = {}
        if self._normalizer:
            moments = (self._normalizer.moments, self._normalizer.ret_rms)
            state["moments"] = [[part.mean.tolist(), part.var.tolist(), float(part.count)] for part in moments]
        if self._exploration:
            state["exploration"] = self._exploration.state()
        return state

    def restore(self, state: dict[str, Any]) -> None:
        self._restore_weights(state)
        vars(self.model).update(state["counters"])
        self._resumed_state = state

    def _restore_weights(self, state: dict[str, Any]) -> None:
        model = self.model
        model.set_parameters(state["parameters"], device=model.device)
        for name, value in state["variables"].items():
            getattr(model, name).data.copy_(value)
        self._restore_wrappers(state)

    def _finish_restoring(self, state: dict[str, Any]) -> None:
        """Runs before the first rollout, when the fast update has moved the buffer's arrays and callbacks have started.

        A callback that loads weights or a replay buffer when training starts must not undo the resumed training.
        """
        if self._user_callbacks:
            self._restore_weights(state)
        if "buffer" in state:
            buffer = self.model.replay_buffer
            for name, array in _buffer_arrays(buffer):
                array[: len(state["buffer"][name])] = state["buffer"][name].numpy()
            buffer.pos, buffer.full = state["buffer_position"]

    def _restore_wrappers(self, state: dict[str, Any]) -> None:
        if self._normalizer:
            moments = (self._normalizer.moments, self._normalizer.ret_rms)
            for part, (mean, var, count) in zip(moments, state["moments"], strict=True):
                part.mean, part.var, part.count = np.array(mean), np.array(var), count
            self._normalizer.refresh()
        if self._exploration:
            self._exploration.restore(state["exploration"])

    def close(self) -> None:
        self.model.env.close()


def _buffer_arrays(buffer: BaseBuffer) -> Iterator[tuple[str, np.ndarray]]:
    for name, value in vars(buffer).items():
        for key, array in state_parts(value).items():
            if isinstance(array, np.ndarray) and array.dtype != object:
                yield f"{name}.{key}", array


class _Stretches(BaseCallback):
    """Acts between an update and the next rollout: the one moment when the model holds no half-done work."""

    def __init__(
        self,
        learner: Sb3Learner,
        every: int,
        at_boundary: Callable[[], bool],
        on_progress: Callable[[], object],
        between_updates: Callable[[], object] | None,
    ):
        super().__init__()
        self._learner, self._every, self._at_boundary, self._on_progress = learner, every, at_boundary, on_progress
        self._between_updates = between_updates
        self._stretch: int | None = None

    def _on_rollout_start(self) -> None:
        self._learner.begin_rollout()
        stretch = self.model.num_timesteps // self._every
        if stretch != self._stretch:
            if self._stretch is not None:
                self._learner.end_stretch()
                if not self._at_boundary():
                    raise _Stop
            self._learner.begin_stretch()
            self._stretch = stretch
        if self._between_updates:
            self._between_updates()

    def _on_step(self) -> bool:
        if self.n_calls % _STEPS_PER_PROGRESS == 0:
            self._on_progress()
        return True
