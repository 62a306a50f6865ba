"""VecNormalize with the same statistics and outputs, at a fraction of its cost for each step."""

from typing import Any, cast

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from gr_runner.agents.checks.idle import normalizable_keys
from gr_runner.agents.policy.inputs import Normalization
from gr_runner.envs.spaces import parts_of
from gr_runner.types import States, map_states, state_parts

_OWN_ATTRIBUTES = ("moments", "unshared", "_shapes", "_columns", "_rows", "_scale", "_tie_goals")


class Normalizer(VecNormalize):
    """Keeps one running mean and variance for all normalised entries, flattened into a single vector."""

    def __init__(self, venv: VecEnv, observations: bool, tie_goals: bool, **kwargs: Any) -> None:
        parts = parts_of(venv.observation_space)
        keys = normalizable_keys(venv.observation_space) if observations else []
        is_dict = isinstance(venv.observation_space, spaces.Dict)
        super().__init__(venv, norm_obs=bool(keys), norm_obs_keys=keys if is_dict and keys else None, **kwargs)
        sizes = {key: int(np.prod(part.shape or ())) for key, part in parts.items()}
        ends = np.cumsum([sizes[key] for key in keys], dtype=int)
        self._shapes = {key: parts[key].shape or () for key in keys}
        self._columns = {key: slice(end - sizes[key], end) for key, end in zip(keys, ends, strict=True)}
        rows = np.concatenate([np.full(size, key in keys) for key, size in sizes.items()])
        self._rows: slice | np.ndarray = slice(None) if rows.all() else np.flatnonzero(rows)
        """The features, among all those of an observation, that are normalised."""
        self.moments = RunningMeanStd(shape=(int(rows.sum()),))
        self._tie_goals = tie_goals and {"achieved_goal", "desired_goal"} <= set(keys)
        self.unshared: list[tuple[np.ndarray, np.ndarray]] | None = None
        """In data-parallel training, the observations and returns that wait to be combined across processes."""
        self.refresh()

    def save(self, save_path: str) -> None:
        """Saves a stock VecNormalize, which loads without gr_runner."""
        stock = VecNormalize.__new__(VecNormalize)
        vars(stock).update({name: value for name, value in vars(self).items() if name not in _OWN_ATTRIBUTES})
        stock.save(save_path)

    def refresh(self) -> None:
        """Updates what is derived from `moments`. Call it after every change to them."""
        self._scale = 1 / np.sqrt(self.moments.var + self.epsilon)
        if self.norm_obs:  # Callbacks save and copy the statistics from where SB3 keeps them.
            means, variances = self._split(self.moments.mean), self._split(self.moments.var)
            for key, part in (self.obs_rms if isinstance(self.obs_rms, dict) else {"": self.obs_rms}).items():
                part.mean, part.var, part.count = means[key], variances[key], self.moments.count

    def state(self) -> list[list[Any]]:
        return [[part.mean.tolist(), part.var.tolist(), float(part.count)] for part in (self.moments, self.ret_rms)]

    def restore(self, state: list[list[Any]]) -> None:
        for part, (mean, var, count) in zip((self.moments, self.ret_rms), state, strict=True):
            part.mean, part.var, part.count = np.array(mean), np.array(var), count
        self.refresh()

    def adopt(self, normalization: Normalization) -> None:
        """Starts from a parent model's statistics."""
        self.moments.mean = np.concatenate([normalization.mean[key].ravel() for key in self._columns])
        self.moments.var = np.concatenate([normalization.var[key].ravel() for key in self._columns])
        self.moments.count = next(iter(normalization.count.values()))
        self.refresh()

    def _split(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        batch = flat.shape[:-1]
        return {key: flat[..., columns].reshape(batch + self._shapes[key]) for key, columns in self._columns.items()}

    def _flat(self, observation: States) -> np.ndarray:
        parts = state_parts(observation)
        first, shape = next(iter(self._shapes.items()))
        batch = parts[first].shape[: parts[first].ndim - len(shape)]
        return np.concatenate([parts[key].reshape(*batch, -1) for key in self._columns], axis=-1, dtype=np.float64)

    def _merged(self, observation: States, flat: np.ndarray) -> States:
        parts = self._split(flat)
        return {**observation, **parts} if isinstance(observation, dict) else parts[""]

    def normalize_obs(self, obs: States) -> States:
        return self._normalized(obs, self._flat(obs)) if self.norm_obs else map_states(np.array, obs)

    def _normalized(self, observation: States, flat: np.ndarray) -> States:
        scaled = ((flat - self.moments.mean) * self._scale).clip(-self.clip_obs, self.clip_obs)
        return self._merged(observation, scaled.astype(np.float32))

    def unnormalize_obs(self, obs: States) -> States:
        return (
            self._merged(obs, self._flat(obs) / self._scale + self.moments.mean)
            if self.norm_obs
            else map_states(np.array, obs)
        )

    def normalize_columns(self, states: np.ndarray) -> None:
        """Normalises the fast trainer's states and next states in place. Their shape is (2, features, batch)."""
        if self.norm_obs:
            block = states[:, self._rows] - self.moments.mean.astype(np.float32)[:, None]
            block *= self._scale.astype(np.float32)[:, None]
            states[:, self._rows] = block.clip(-self.clip_obs, self.clip_obs, out=block)

    def get_original_obs(self) -> States:
        return map_states(np.array, self.old_obs)

    def reset(self) -> States:
        self.returns = np.zeros(self.num_envs)
        return self._observe(self.venv.reset(), np.zeros(0))

    def step_wait(self) -> VecEnvStepReturn:
        raw, self.old_reward, dones, infos = self.venv.step_wait()
        self.returns = self.returns * self.gamma + self.old_reward
        observation = self._observe(raw, self.returns.copy())
        for index in np.flatnonzero(dones):
            infos[index]["terminal_observation"] = self.normalize_obs(infos[index]["terminal_observation"])
            self.returns[index] = 0
        return observation, self.normalize_reward(self.old_reward), dones, infos

    def _observe(self, raw: VecEnvObs, returns: np.ndarray) -> States:
        self.old_obs = observation = cast(States, raw)  # SB3 also allows tuples, which a run never has.
        flat = self._flat(observation) if self.norm_obs else np.zeros((self.num_envs, 0))
        if self.unshared is None:
            self.learn_from(flat, returns)
        else:
            self.unshared.append((flat, returns))
        return self._normalized(observation, flat) if self.norm_obs else map_states(np.array, observation)

    def learn_from(self, flat: np.ndarray, returns: np.ndarray) -> None:
        if not self.training:
            return
        if self._tie_goals:
            # HER uses achieved goals as desired ones. The real goals may hardly vary, so their scale would not fit.
            flat = flat.copy()
            flat[:, self._columns["desired_goal"]] = flat[:, self._columns["achieved_goal"]]
        mean = flat.sum(0) / len(flat)
        self.moments.update_from_moments(mean, np.square(flat - mean).sum(0) / len(flat), len(flat))
        self.refresh()
        if self.norm_reward and len(returns):
            self.ret_rms.update(returns)
