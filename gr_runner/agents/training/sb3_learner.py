"""Trains a Stable-Baselines3 model.

The training runs in intervals, from one evaluation to the next. Each interval starts with its own seed and new
episodes. Nothing but the checkpointed state carries over, so a resumed training equals an unbroken one bit for bit.
"""

import copy
import math
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnv, VecFrameStack, VecMonitor

from gr_runner.agents.curiosity.exploration import Exploration, ExplorationCallback
from gr_runner.agents.importing.loading import SavedAgent
from gr_runner.agents.policy.agent import Agent, NetworkAgent
from gr_runner.agents.policy.inputs import Inputs, Normalization, TrainingInputs
from gr_runner.agents.spec import FIXED_BY_PARENT, ModelSpec
from gr_runner.agents.store import entry
from gr_runner.agents.training.checkpoint import model_state, restore_buffer, restore_model
from gr_runner.agents.training.curve_logger import CurveLogger
from gr_runner.agents.training.distributed import World
from gr_runner.agents.training.fast.mixin import FastUpdates, obstacle
from gr_runner.agents.training.fast.ppo import FastPpo
from gr_runner.agents.training.normalizer import Normalizer
from gr_runner.agents.training.sb3_model import build_model
from gr_runner.agents.training.vector_env import vector_env
from gr_runner.config.base import build
from gr_runner.tools import console, seeding

_SB3_GAMMA = 0.99
_STEPS_PER_PROGRESS = 64


class _StopTraining(Exception):
    pass


class _Hooks(BaseCallback):
    """Calls `before_rollout` between an update and the next rollout, when the model holds no half-done work."""

    def __init__(self, before_rollout: Callable[[], None], on_progress: Callable[[], object]) -> None:
        super().__init__()
        self._before_rollout, self._on_progress = before_rollout, on_progress

    def _on_rollout_start(self) -> None:
        self._before_rollout()

    def _on_step(self) -> bool:
        if self.n_calls % _STEPS_PER_PROGRESS == 0:
            self._on_progress()
        return True


class Sb3Learner:
    def __init__(self, spec: ModelSpec, world: World, episode_steps: int, parent: Agent | None) -> None:
        self._spec, self._world, train = spec, world, spec.learning.train
        params = dict(spec.learning.algorithm.params)
        if isinstance(parent, SavedAgent):
            params, self._own_inputs = self._with_inherited(parent, params), parent.inputs.for_training()
            inherited = parent.inputs.normalization
            clip = inherited.clip if inherited else train.normalize.clip_observations
            env = self._wrapped_env(params, inherited is not None, clip)
        else:
            time_horizon = episode_steps * train.action_repeat if train.time_feature else None
            self._own_inputs = TrainingInputs(time_horizon, train.frame_stack, tuple(train.waves))
            env = self._wrapped_env(params, train.normalize.observations, train.normalize.clip_observations)
        self.model = build_model(spec, env, params, episode_steps)
        self.warnings: list[str] = []
        """Warnings about the model, which its manifest keeps."""
        self._warn_if_never_updated()
        self._logger = CurveLogger(self._warn)
        self.model.set_logger(self._logger)
        # This is saved in the zip. It is set before training, since a callback may save the model at any time.
        self.model.gr_runner_inputs = {**self._own_inputs._asdict(), "normalized": bool(self._inputs().normalization)}
        self._user_callbacks = [build(callback, "train.callbacks") for callback in train.callbacks]
        if isinstance(parent, SavedAgent):
            self.model.policy.load_state_dict(parent.policy.state_dict())
            if self._normalizer and parent.inputs.normalization:
                self._normalizer.adopt(parent.inputs.normalization)
        self._resumed_state: dict[str, Any] | None = None

    def _with_inherited(self, parent: SavedAgent, params: dict[str, Any]) -> dict[str, Any]:
        """The parent fixes the network, and gives the hyperparameters that the config leaves open."""
        accepted = self._spec.algorithm.parameters
        inherited = {name: value for name, value in parent.hyperparameters.items() if name in accepted}
        fixed: dict[str, object] = {name: inherited[name] for name in FIXED_BY_PARENT if name in inherited}
        return {**inherited, **params, **copy.deepcopy(fixed), "policy": type(parent.policy)}

    def _wrapped_env(self, params: dict[str, Any], normalizes_observations: bool, clip: float) -> VecEnv:
        spec, normalize = self._spec, self._spec.learning.train.normalize
        env: VecEnv = VecMonitor(vector_env(spec, self._own_inputs))
        self._exploration: Exploration | None = None
        self._normalizer: Normalizer | None = None
        if spec.uses_dynamics:
            env = self._exploration = Exploration(env, spec)
        if normalizes_observations or normalize.rewards:
            env = self._normalizer = Normalizer(
                env,
                normalizes_observations,
                normalize.tie_goals,
                clip_obs=clip,
                gamma=params.get("gamma", _SB3_GAMMA),
                norm_reward=normalize.rewards,
                clip_reward=normalize.clip_rewards,
            )
        return VecFrameStack(env, self._own_inputs.frame_stack) if self._own_inputs.frame_stack > 1 else env

    def _warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            console.warn(message)

    def _warn_if_never_updated(self) -> None:
        timesteps, start = self._spec.learning.train.timesteps, getattr(self.model, "learning_starts", 0)
        if timesteps <= start * self._spec.processes:
            self._warn(
                f"train.timesteps={timesteps} ends before learning_starts={start}, so this agent learns nothing."
            )
        elif getattr(self.model, "gradient_steps", None) == 0:
            self._warn("algorithm.params.gradient_steps=0 makes no update, so this agent learns nothing.")

    @property
    def timesteps(self) -> int:
        """The steps so far, in all processes together."""
        return int(self.model.num_timesteps) * self._world.size

    def learn(
        self, total: int, interval: int, after_interval: Callable[[], bool], on_progress: Callable[[], object]
    ) -> None:
        """Trains to `total` steps. `after_interval` runs about every `interval` steps, and returns whether to go on."""
        model, own_interval = self.model, math.ceil(interval / self._world.size)
        current_interval: int | None = None

        def before_rollout() -> None:
            nonlocal current_interval
            if self._resumed_state is not None:
                self._finish_restoring(self._resumed_state)
            self._world.share_statistics(self._normalizer)
            if model.num_timesteps // own_interval != current_interval:
                if current_interval is not None:
                    self._cut_off_episodes()
                    if not after_interval():
                        raise _StopTraining
                self._begin_interval()
                current_interval = model.num_timesteps // own_interval

        self._choose_trainer()
        self._world.join(model, self._normalizer)
        callbacks = [_Hooks(before_rollout, on_progress), *self._user_callbacks]
        if self._exploration:
            callbacks.append(ExplorationCallback(self._exploration, self._spec.learning.curiosity.freeze_policy))
        model._last_obs = ()  # Anything but None keeps SB3 from resetting the environments: the first interval does.
        try:
            remaining = math.ceil(total / self._world.size) - model.num_timesteps
            model.learn(remaining, callbacks, None, reset_num_timesteps=False)
        except _StopTraining:
            for callback in self._user_callbacks:
                callback.on_training_end()

    def _choose_trainer(self) -> None:
        model = self.model
        if isinstance(model, FastUpdates | FastPpo):
            if reason := self._spec.ppo_obstacle or obstacle(model, self._user_callbacks):
                console.say(f"  Using stock SB3's update: the fast one does not cover {reason}.")
            elif isinstance(model, FastUpdates) or self._spec.is_fast_ppo:
                model.accelerate()

    def _begin_interval(self) -> None:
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

    def _cut_off_episodes(self) -> None:
        """Marks the running episodes in the replay buffer as ended by a time limit."""
        buffer = getattr(self.model, "replay_buffer", None)
        if isinstance(buffer, HerReplayBuffer):
            with warnings.catch_warnings(action="ignore"):
                buffer.truncate_last_trajectory()
        elif buffer is not None:
            running = buffer.dones[buffer.pos - 1] == 0
            buffer.dones[buffer.pos - 1, running] = buffer.timeouts[buffer.pos - 1, running] = 1

    def check_workers(self) -> None:
        """Raises the error that an environment in a worker process has kept, if there is one."""
        if isinstance(workers := self.model.env.unwrapped, SubprocVecEnv):
            for fault in filter(None, workers.get_attr("fault")):
                raise fault from None

    def weights(self) -> dict[str, np.ndarray]:
        return {name: values.cpu().numpy() for name, values in self.model.policy.state_dict().items()}

    def scalars(self) -> dict[str, float]:
        """What the training has logged since the previous call, for the learning curve."""
        if isinstance(self.model, FastUpdates):
            self.model.record_losses()
        scalars = self._logger.take()
        if episodes := self.model.ep_info_buffer:
            scalars["train/episode_return"] = float(np.mean([episode["r"] for episode in episodes]))
            scalars["train/episode_length"] = float(np.mean([episode["l"] for episode in episodes]))
        return scalars | (self._exploration.scalars() if self._exploration else {})

    def _inputs(self) -> Inputs:
        return self._own_inputs.around(Normalization.of(self._normalizer), self.model.observation_space)

    def policies(self) -> dict[str, Agent]:
        """The policies to evaluate, by the prefix of their metrics."""
        agent = NetworkAgent(self._spec.learning.algorithm.name, self.model.policy, self._inputs())
        guided = copy.copy(agent)
        guided.guide = self._exploration.guide() if self._exploration else None
        return {"eval": agent, "eval_guided": guided} if guided.guide else {"eval": agent}

    def save(self, folder: Path) -> None:
        self.model.save(folder / entry.NETWORK_FILE)
        if (normalization := self._inputs().normalization) is not None:
            normalization.save(folder / entry.NORMALIZATION_FILE)
        if self._exploration:
            self._exploration.save(folder)

    def state(self) -> dict[str, Any]:
        """Everything that a checkpoint needs to resume the training."""
        wrappers = {"moments": self._normalizer, "exploration": self._exploration}
        return model_state(self.model) | {name: wrapper.state() for name, wrapper in wrappers.items() if wrapper}

    def restore(self, state: dict[str, Any]) -> None:
        restore_model(self.model, state)
        if self._normalizer:
            self._normalizer.restore(state["moments"])
        if self._exploration:
            self._exploration.restore(state["exploration"])
        self._resumed_state = state

    def _finish_restoring(self, state: dict[str, Any]) -> None:
        """Runs before the first rollout, after the fast trainer has moved the buffer and callbacks have begun."""
        if self._user_callbacks:  # A callback that loads weights at the start must not undo the resumed training.
            self.restore(state)
        if "buffer" in state:
            restore_buffer(self.model.replay_buffer, state)
        self._resumed_state = None

    def close(self) -> None:
        self.model.env.close()
