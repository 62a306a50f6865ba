"""The preprocessing that turns a raw observation into a network's input.

In training, wrappers around the environment do this. An agent does it itself, so that datasets hold raw states.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gr_runner.envs.spaces import is_picture, parts_of
from gr_runner.errors import ModelError
from gr_runner.types import State, state_parts


@dataclass(frozen=True)
class Normalization:
    """The frozen statistics of a VecNormalize, for each entry of a Dict, or under the empty key for another space."""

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

    def __call__(self, observation: State) -> State:
        if isinstance(observation, dict):
            return {key: self._scaled(key, part) if key in self.mean else part for key, part in observation.items()}
        return self._scaled("", observation)

    def _scaled(self, key: str, values: np.ndarray) -> np.ndarray:
        scaled = (values - self.mean[key]) / np.sqrt(self.var[key] + self.epsilon)
        return np.clip(scaled, -self.clip, self.clip).astype(np.float32)

    def save(self, path: Path) -> None:
        """An array is named like `mean.observation`, or just `mean` for the empty key."""
        arrays: dict[str, Any] = {"clip": self.clip, "epsilon": self.epsilon}
        for name, values in (("mean", self.mean), ("var", self.var), ("count", self.count)):
            arrays |= {f"{name}.{key}" if key else name: value for key, value in values.items()}
        np.savez(path, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Normalization":
        with np.load(path, allow_pickle=False) as arrays:

            def statistic(wanted: str) -> dict[str, np.ndarray]:
                return {name.partition(".")[2]: arrays[name] for name in arrays if name.partition(".")[0] == wanted}

            count = {key: float(value) for key, value in statistic("count").items()}
            return cls(statistic("mean"), statistic("var"), count, float(arrays["clip"]), float(arrays["epsilon"]))


Shapes = dict[str, tuple[int, ...]]


def shapes_of(space: spaces.Space) -> Shapes:
    """The shape of each part of a space. A Discrete counts as its one-hot vector, which is what a network takes."""
    return {
        key: (int(part.n),) if isinstance(part, spaces.Discrete) else tuple(part.shape or ())
        for key, part in parts_of(space).items()
    }


class Transform:
    """One step of preprocessing. It is called once for each step of an episode."""

    remembers = True
    """Whether its output depends on earlier steps."""

    def reset(self) -> None:
        """Forget the episode so far."""

    def shapes(self, shapes: Shapes) -> Shapes:
        """The shapes of the output for an input of these shapes."""
        zeros = {key: np.zeros(shape) for key, shape in shapes.items()}
        trial = copy.deepcopy(self)
        trial.reset()
        return {key: part.shape for key, part in state_parts(trial(zeros.get("", zeros), None)).items()}

    def __call__(self, observation: State, last_action: np.ndarray | None) -> State:
        raise NotImplementedError


def _on_state(observation: State, change: Callable[[np.ndarray], np.ndarray]) -> State:
    """Change the simulator's state, and leave a goal beside it as it is."""
    if isinstance(observation, dict):
        return {**observation, "observation": change(observation["observation"])}
    return change(observation)


@dataclass
class TimeFeature(Transform):
    """Appends the share of the episode that is left."""

    horizon: int
    frozen: bool = False
    """The `test_mode` of SB3's TimeFeatureWrapper, in which the feature is always 1."""
    step: int = 0

    def reset(self) -> None:
        self.step = 0

    def __call__(self, observation: State, last_action: np.ndarray | None) -> State:
        left = np.float32(1 if self.frozen else 1 - self.step / self.horizon)
        self.step += 1
        return _on_state(observation, lambda state: np.append(state, left))


@dataclass
class Waves(Transform):
    """Appends the sine and cosine of the position and the goal at each wavelength.

    A small network learns a sharp turn at a wall far sooner from these than from bare coordinates.
    """

    lengths: tuple[float, ...]
    remembers = False

    def __call__(self, observation: State, last_action: np.ndarray | None) -> State:
        parts = state_parts(observation)
        coordinates = np.concatenate([parts["achieved_goal"], parts["desired_goal"]])
        angles = np.divide.outer(2 * np.pi * coordinates, self.lengths).ravel()
        return _on_state(observation, lambda state: np.concatenate([state, np.sin(angles), np.cos(angles)]))


@dataclass
class History(Transform):
    """Joins the last `horizon` states and then the last executed actions in one vector, as the RL Zoo does."""

    horizon: int
    action_size: int
    states: list[np.ndarray] = field(default_factory=list)
    actions: list[np.ndarray] = field(default_factory=list)

    def reset(self) -> None:
        self.states, self.actions = [], []

    def __call__(self, observation: State, last_action: np.ndarray | None) -> State:
        def remember(state: np.ndarray) -> np.ndarray:
            no_action = np.zeros(self.action_size)
            if not self.states:
                self.states, self.actions = [0 * state] * self.horizon, [no_action] * self.horizon
            self.states = [*self.states[1:], np.array(state)]  # The simulator may write into its own again.
            self.actions = [*self.actions[1:], no_action if last_action is None else last_action]
            return np.concatenate([*self.states, *self.actions])

        return _on_state(observation, remember)


@dataclass
class FrameStack(Transform):
    """Stacks the last observations as SB3's VecFrameStack does, with zeros in place of those before the first."""

    size: int
    stacked_space: spaces.Space
    """The observation space of the network, which tells which entries are pictures."""
    frames: list[dict[str, np.ndarray]] = field(default_factory=list)

    def reset(self) -> None:
        self.frames = []

    def _axis(self, key: str, shape: tuple[int, ...]) -> int:
        """SB3 stacks a picture along its channels, which may come first, and all else along its last axis."""
        part = parts_of(self.stacked_space).get(key)
        channels_first = part is not None and is_picture(part) and np.argmin(shape) == 0
        return 0 if channels_first else len(shape) - 1

    def __call__(self, observation: State, last_action: np.ndarray | None) -> State:
        parts = {key: np.array(part) for key, part in state_parts(observation).items()}
        if not self.frames:
            self.frames = [{key: np.zeros_like(part) for key, part in parts.items()}] * self.size
        self.frames = [*self.frames[1:], parts]
        stacked = {
            key: np.concatenate([frame[key] for frame in self.frames], self._axis(key, part.shape))
            for key, part in parts.items()
        }
        return stacked if isinstance(observation, dict) else stacked[""]


@dataclass
class Mask(Transform):
    """Sets some components to zero."""

    hidden: list[int]
    remembers = False

    def __call__(self, observation: State, last_action: np.ndarray | None) -> State:
        masked = np.array(observation)
        masked[self.hidden] = 0
        return masked


@dataclass
class Join(Transform):
    """Concatenates the named entries of a Dict, or else all of them in sorted order."""

    keys: tuple[str, ...] | None = None
    remembers = False

    def __call__(self, observation: State, last_action: np.ndarray | None) -> State:
        if not isinstance(observation, dict):
            return np.ravel(observation)
        return np.concatenate([np.ravel(observation[key]) for key in self.keys or sorted(observation)])


@dataclass
class Flatten(Transform):
    """Flattens as Gymnasium's FlattenObservation does: entries in the order of their space, and categories one-hot."""

    space: spaces.Space
    remembers = False

    def shapes(self, shapes: Shapes) -> Shapes:
        added_earlier = sum(map(math.prod, shapes.values())) - sum(map(math.prod, shapes_of(self.space).values()))
        return {"": (spaces.flatdim(self.space) + added_earlier,)}

    def __call__(self, observation: State, last_action: np.ndarray | None) -> State:
        return np.asarray(spaces.flatten(self.space, observation))


@dataclass
class Inputs:
    """An agent's whole preprocessing, in the order in which training applied it.

    `before` the normalisation come the wrappers of the environment, and `after` it those of the vector environment.
    """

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

    def for_training(self) -> "TrainingInputs":
        """The settings that train a child with this preprocessing. Raises ModelError if there are none."""
        waves: tuple[float, ...] = ()
        time_horizon, frame_stack = None, 1
        for transform in self.transforms:
            if isinstance(transform, TimeFeature) and not transform.frozen:
                time_horizon = transform.horizon
            elif isinstance(transform, Waves):
                waves = transform.lengths
            elif isinstance(transform, FrameStack):
                frame_stack = transform.size
            else:
                kind = "TimeFeature in test_mode" if isinstance(transform, TimeFeature) else type(transform).__name__
                raise ModelError(
                    f"train.init_from: an agent with the input {kind} cannot be trained further. "
                    "To use it as it is, give it as model.path."
                )
        return TrainingInputs(time_horizon, frame_stack, waves)

    def __call__(self, observation: State, last_action: np.ndarray | None) -> State:
        for transform in self.before:
            observation = transform(observation, last_action)
        if self.normalization is not None:
            observation = self.normalization(observation)
        for transform in self.after:
            observation = transform(observation, last_action)
        return observation


class TrainingInputs(NamedTuple):
    """The kinds of preprocessing that our training offers. Our zips store them as `gr_runner_inputs`."""

    time_horizon: int | None
    frame_stack: int
    waves: tuple[float, ...]

    def around(self, normalization: Normalization | None, network_space: spaces.Space) -> Inputs:
        """The whole preprocessing, with `normalization` in its place among these transforms."""
        before: list[Transform] = [Waves(self.waves)] if self.waves else []
        before += [TimeFeature(self.time_horizon)] if self.time_horizon else []
        after: list[Transform] = [FrameStack(self.frame_stack, network_space)] if self.frame_stack > 1 else []
        return Inputs(before, normalization, after)
