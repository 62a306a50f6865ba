"""Curiosity and guidance during training, as a wrapper around the raw vector environment."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from gr_runner.agents.curiosity.dynamics import Dynamics, Guide, achieved_goals, load_dynamics, model_states
from gr_runner.agents.spec import ModelSpec
from gr_runner.agents.store import entry
from gr_runner.envs.spaces import Choices, blank_states
from gr_runner.errors import ModelError
from gr_runner.tools import seeding
from gr_runner.types import States, map_states, state_parts

_MIN_MEAN_ERROR = 1e-12


class Exploration(VecEnvWrapper):
    """Trains the dynamics models on the agent's transitions, and blends the guide's actions into the agent's.

    To an on-policy agent the blend is part of the environment, so its probability ratios stay those of its own actions.
    An off-policy agent stores the executed action instead, because its critic must explain what that action led to.
    """

    def __init__(self, venv: VecEnv, spec: ModelSpec) -> None:
        super().__init__(venv)
        self._spec, self._curiosity, self._settings = spec, spec.learning.curiosity, spec.learning.dynamics
        self._is_frozen = spec.inverse_model is not None and self._curiosity.name == "none"
        self._dynamics = self._stored_dynamics(spec.inverse_model.path) if spec.inverse_model else self._new_dynamics()
        self._optimizer = torch.optim.Adam(self._dynamics.parameters(), self._settings.learning_rate)
        self._steps = 0
        self._transitions: list[tuple[np.ndarray, ...]] = []
        self._visits: Counter[tuple[int, ...]] = Counter()
        self._recent: defaultdict[str, list[float]] = defaultdict(list)

    def _sizes(self, see_goal: bool) -> dict[str, int]:
        blank, space = blank_states(self.observation_space), self.action_space
        actions = spaces.flatdim(space) if isinstance(space, spaces.Box) else int(Choices.of(space).counts.sum())
        return {
            "state_size": model_states(blank, see_goal).shape[1],
            "goal_size": achieved_goals(blank).shape[1],
            "action_size": actions,
            "discrete": isinstance(space, spaces.Discrete),
        }

    def _new_dynamics(self) -> Dynamics:
        see_goal = self._curiosity.see_goal
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seeding.derive(self._spec.learning.train.seed, "dynamics"))
            return Dynamics({**self._sizes(see_goal), "hidden": self._settings.hidden}, see_goal)

    def _stored_dynamics(self, path: str) -> Dynamics:
        stored = load_dynamics(Path(path), "guidance.inverse_model")
        if (needed := stored.sizes | self._sizes(stored.see_goal)) != stored.sizes:
            raise ModelError(f"guidance.inverse_model has the sizes {stored.sizes}; this needs {needed}.")
        return stored

    def guide(self) -> Guide | None:
        """The guide at its current weight. None without guidance."""
        guidance, progress = self._spec.learning.guidance, self._steps / self._spec.learning.train.timesteps
        if guidance.alpha is None or not isinstance(self.action_space, spaces.Box):
            return None
        last = guidance.alpha if guidance.final_alpha is None else guidance.final_alpha
        return Guide(self._dynamics, self.action_space, float(np.interp(progress, (0, 1), (guidance.alpha, last))))

    def reset(self) -> States:
        self._observations = cast(States, self.venv.reset())  # SB3 also allows tuples, which a run never has.
        self._transitions.clear()
        return self._observations

    def step_async(self, actions: np.ndarray) -> None:
        self.executed = guide.for_batch(self._observations, actions) if (guide := self.guide()) else actions
        self.was_blended = self.executed is not actions
        self.venv.step_async(self.executed)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        # A finished environment already shows its next episode, and no transition may span the two.
        outcomes = map_states(np.copy, cast(States, observations))
        for index in np.flatnonzero(dones):
            for key, last in state_parts(infos[index]["terminal_observation"]).items():
                state_parts(outcomes)[key][index] = last
        self._record(outcomes, infos)
        self._observations = cast(States, observations)
        self._steps += self.num_envs
        weight = 1.0 if self._curiosity.name == "none" else self._curiosity.task_weight
        return observations, rewards * weight, dones, infos

    def _record(self, outcomes: States, infos: list[dict[str, Any]]) -> None:
        space, domain = self.action_space, self._spec.domain
        before, after = (model_states(states, self._dynamics.see_goal) for states in (self._observations, outcomes))
        moves = achieved_goals(outcomes) - achieved_goals(self._observations)
        if isinstance(space, spaces.Box):
            actions = 2 * (self.executed - space.low) / (space.high - space.low) - 1
        else:
            actions = Choices.of(space).one_hot(self.executed)
        self._transitions.append((before, after - before, moves, actions))
        cells = np.rint(domain.plane(domain.position(outcomes)) / domain.cell_size).astype(int)
        self._visits.update(map(tuple, cells.tolist()))
        for info in infos:
            for name, touching in info.get("contacts", {}).items():
                self._recent[f"curiosity/touches_{name}"].append(float(touching))

    def learn_from_transitions(self, whole_rollout: bool) -> np.ndarray | None:
        """Trains the models on the new transitions. Returns their intrinsic rewards, from before that training."""
        if not whole_rollout and len(self._transitions) * self.num_envs < self._settings.batch_size:
            return None
        by_column = zip(*self._transitions, strict=True)
        columns = [torch.as_tensor(np.concatenate(column), dtype=torch.float32) for column in by_column]
        self._transitions.clear()
        rng = seeding.stream(self._spec.learning.train.seed, "dynamics", self._steps)
        if not self._dynamics.calibrated:
            states, changes, moves, _ = columns
            self._dynamics.calibrate(states, changes, moves)
        with torch.no_grad():
            errors = {name: error.numpy() for name, error in self._dynamics.errors(*columns).items()}
        for name in ("forward", "inverse"):
            self._recent[f"dynamics/{name}_loss"].append(float(errors[name].mean()))
        if not self._is_frozen:
            self._fit(columns, rng)
        curiosity = self._curiosity
        if curiosity.name == "none":
            return None
        if curiosity.name == "random":
            rewards = rng.normal(curiosity.random_mean, curiosity.random_std, len(columns[0]))
        else:
            rewards = errors[curiosity.name]
        self._recent["curiosity/intrinsic_reward"].append(float(rewards.mean()))
        if curiosity.name != "random":
            # The errors shrink as the models learn. Dividing by their mean keeps the reward's scale.
            rewards = rewards / max(float(rewards.mean()), _MIN_MEAN_ERROR)
        return curiosity.intrinsic_weight * rewards.reshape(-1, self.num_envs)

    def _fit(self, columns: list[torch.Tensor], rng: np.random.Generator) -> None:
        count = len(columns[0])
        for _ in range(self._settings.epochs):
            for rows in np.array_split(rng.permutation(count), max(1, count // self._settings.batch_size)):
                errors = self._dynamics.errors(*(column[rows] for column in columns))
                if self._curiosity.freeze_forward:
                    del errors["forward"]
                self._optimizer.zero_grad()
                torch.stack([error.mean() for error in errors.values()]).sum().backward()
                self._optimizer.step()

    def scalars(self) -> dict[str, float]:
        scalars = {name: float(np.mean(values)) for name, values in self._recent.items()}
        self._recent.clear()
        scalars["curiosity/cells_visited"] = len(self._visits)
        if guide := self.guide():
            scalars["guidance/alpha"] = guide.alpha
        return scalars

    def save(self, folder: Path) -> None:
        self._dynamics.save(folder)
        np.save(folder / entry.VISITS_FILE, np.array([(*cell, count) for cell, count in self._visits.items()]))

    def state(self) -> dict[str, Any]:
        models = {"weights": self._dynamics.state_dict(), "optimizer": self._optimizer.state_dict()}
        return {**models, "steps": self._steps, "visits": dict(self._visits)}

    def restore(self, state: dict[str, Any]) -> None:
        self._dynamics.load_state_dict(state["weights"])
        self._optimizer.load_state_dict(state["optimizer"])
        self._steps, self._visits = state["steps"], Counter(state["visits"])


class ExplorationCallback(BaseCallback):
    def __init__(self, exploration: Exploration, freeze_policy: bool) -> None:
        super().__init__()
        self._exploration, self._freeze_policy = exploration, freeze_policy

    def _on_training_start(self) -> None:
        if self._freeze_policy:
            self.model.train = lambda: None  # type: ignore[attr-defined]

    def _on_step(self) -> bool:
        if self._exploration.was_blended and "buffer_actions" in self.locals:
            self.locals["buffer_actions"][:] = self.model.policy.scale_action(self._exploration.executed)
        return True

    def _on_rollout_end(self) -> None:
        buffer = getattr(self.model, "rollout_buffer", None)
        rewards = self._exploration.learn_from_transitions(whole_rollout=buffer is not None)
        if rewards is not None and buffer is not None:
            buffer.rewards += rewards
            buffer.compute_returns_and_advantage(self.locals["values"], self.locals["dones"])
