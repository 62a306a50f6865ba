"""What a policy does to a raw observation before its network sees it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from gr_runner.envs.spaces import parts_of


@dataclass(frozen=True)
class Normalization:
    """Frozen statistics, for each entry of a Dict or under the empty key."""

    mean: dict[str, np.ndarray]
    var: dict[str, np.ndarray]
    count: dict[str, float]
    clip: float
    epsilon: float

    @classmethod
    def of(cls, normalizer: Any) -> "Normalization | None":
        """From a VecNormalize, or anything with its attributes."""
        if normalizer is None or not normalizer.norm_obs:
            return None
        moments = normalizer.obs_rms if isinstance(normalizer.obs_rms, dict) else {"": normalizer.obs_rms}
        return cls(
            mean={key: np.array(part.mean, dtype=np.float64) for key, part in moments.items()},
            var={key: np.array(part.var, dtype=np.float64) for key, part in moments.items()},
            count={key: float(part.count) for key, part in moments.items()},
            clip=float(normalizer.clip_obs),
            epsilon=float(normalizer.epsilon),
        )

    def __call__(self, observation: Any) -> Any:
        if isinstance(observation, dict):
            return {key: self._scaled(key, part) if key in self.mean else part for key, part in observation.items()}
        return self._scaled("", observation)

    def _scaled(self, key: str, values: np.ndarray) -> np.ndarray:
        scaled = (values - self.mean[key]) / np.sqrt(self.var[key] + self.epsilon)
        return np.clip(scaled, -self.clip, self.clip).astype(np.float32)

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {"clip": self.clip, "epsilon": self.epsilon}
        for name, values in (("mean", self.mean), ("var", self.var), ("count", self.count)):
            arrays |= {f"{name}.{key}" if key else name: value for key, value in values.items()}
        np.savez(path, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Normalization":
        with np.load(path, allow_pickle=False) as arrays:
            mean, var, count = (
                {name.partition(".")[2]: arrays[name] for name in arrays if name.partition(".")[0] == wanted}
                for wanted in ("mean", "var", "count")
            )
            return cls(
                mean, var, {k: float(n) for k, n in count.items()}, float(arrays["clip"]), float(arrays["epsilon"])
            )


Shapes = dict[str, tuple[int, ...]]


def shapes_of(space: spaces.Space) -> Shapes:
    """A Discrete counts by its size, since that is the width of the network's input."""
    parts = parts_of(space)
    return {key: (int(p.n),) if isinstance(p, spaces.Discrete) else tuple(p.shape or ()) for key, p in parts.items()}


class Transform:
    remembers = True

    def reset(self) -> None:
        """Forget the episode so far."""

    def shapes(self, shapes: Shapes) -> Shapes:
        raise NotImplementedError

    def __call__(self, observation: Any, last_action: np.ndarray | None) -> Any:
        raise NotImplementedError


def _on_state(observation: Any, change: Any) -> Any:
    if isinstance(observation, dict) and "" not in observation:
        return {**observation, "observation": change(observation["observation"])}
    return {"": change(observation[""])} if isinstance(observation, dict) else change(observation)


@dataclass
class TimeFeature(Transform):
    """Appends the share of the episode that is left."""

    horizon: int
    step: int = 0

    def reset(self) -> None:
        self.step = 0

    def shapes(self, shapes: Shapes) -> Shapes:
        return _on_state(shapes, lambda shape: (shape[0] + 1,))

    def __call__(self, observation: Any, last_action: np.ndarray | None) -> Any:
        left = np.float32(1 - self.step / self.horizon)
        self.step += 1
        return _on_state(observation, lambda state: np.append(state, left))


@dataclass
class History(Transform):
    """The last states, then the last actions, in one vector."""

    horizon: int
    action_size: int
    states: list[np.ndarray] = field(default_factory=list)
    actions: list[np.ndarray] = field(default_factory=list)

    def reset(self) -> None:
        self.states, self.actions = [], []

    def shapes(self, shapes: Shapes) -> Shapes:
        return _on_state(shapes, lambda shape: ((shape[0] + self.action_size) * self.horizon,))

    def __call__(self, observation: Any, last_action: np.ndarray | None) -> Any:
        def remember(state: np.ndarray) -> np.ndarray:
            no_action = np.zeros(self.action_size)
            self.states = [*(self.states or [0 * state] * self.horizon)[1:], state]
            self.actions = [*(self.actions or [no_action] * self.horizon)[1:]]
            self.actions.append(no_action if last_action is None else last_action)
            return np.concatenate([*self.states, *self.actions])

        return _on_state(observation, remember)


@dataclass
class FrameStack(Transform):
    """The last observations side by side, zeros before the first, as VecFrameStack has them."""

    size: int
    frames: list[Any] = field(default_factory=list)

    def reset(self) -> None:
        self.frames = []

    @staticmethod
    def _axis(shape: tuple[int, ...]) -> int:
        return 0 if len(shape) == 3 and np.argmin(shape) == 0 else len(shape) - 1

    def shapes(self, shapes: Shapes) -> Shapes:
        return {
            key: tuple(n * self.size if axis == self._axis(shape) else n for axis, n in enumerate(shape))
            for key, shape in shapes.items()
        }

    def __call__(self, observation: Any, last_action: np.ndarray | None) -> Any:
        parts = observation if isinstance(observation, dict) else {"": observation}
        blank = {key: np.zeros_like(part) for key, part in parts.items()}
        self.frames = [*(self.frames or [blank] * self.size)[1:], parts]
        stacked = {
            key: np.concatenate([frame[key] for frame in self.frames], self._axis(part.shape))
            for key, part in parts.items()
        }
        return stacked if isinstance(observation, dict) else stacked[""]


@dataclass
class Mask(Transform):
    """Sets some components to zero."""

    hidden: list[int]
    remembers = False

    def shapes(self, shapes: Shapes) -> Shapes:
        return shapes

    def __call__(self, observation: Any, last_action: np.ndarray | None) -> Any:
        masked = np.array(observation)
        masked[self.hidden] = 0
        return masked


@dataclass
class Join(Transform):
    """Entries of a Dict as one vector: all of them in sorted order, or the named ones."""

    keys: tuple[str, ...] | None = None
    remembers = False

    def shapes(self, shapes: Shapes) -> Shapes:
        return {"": (sum(int(np.prod(shapes.get(key, (0,)))) for key in self.keys or shapes),)}

    def __call__(self, observation: Any, last_action: np.ndarray | None) -> Any:
        if not isinstance(observation, dict):
            return np.ravel(observation)
        return np.concatenate([np.ravel(observation[key]) for key in self.keys or sorted(observation)])


@dataclass
class Inputs:
    """In the order of training: environment wrappers, normalisation, vector wrappers."""

    before: list[Transform] = field(default_factory=list)
    normalization: Normalization | None = None
    after: list[Transform] = field(default_factory=list)

    @property
    def transforms(self) -> list[Transform]:
        return [*self.before, *self.after]

    def shapes(self, space: spaces.Space) -> Shapes:
        shapes = shapes_of(space)
        for transform in self.transforms:
            shapes = transform.shapes(shapes)
        return shapes

    def __call__(self, observation: Any, last_action: np.ndarray | None) -> Any:
        for transform in self.before:
            observation = transform(observation, last_action)
        if self.normalization is not None:
            observation = self.normalization(observation)
        for transform in self.after:
            observation = transform(observation, last_action)
        return observation


def training_inputs(time_horizon: int | None, normalization: Normalization | None, frame_stack: int) -> Inputs:
    return Inputs(
        [TimeFeature(time_horizon)] if time_horizon else [],
        normalization,
        [FrameStack(frame_stack)] if frame_stack > 1 else [],
    )
