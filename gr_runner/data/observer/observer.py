"""The observer, which turns an episode into views. It serves stored episodes and a recognizer's simulated ones."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from gr_runner.config.base import build
from gr_runner.config.fractions import kept_count
from gr_runner.config.observing import ObserveSettings
from gr_runner.config.views import STEPS_MODE
from gr_runner.data.observer import sensors
from gr_runner.errors import ConfigError
from gr_runner.tools import seeding
from gr_runner.types import Json, Observation, States, Trajectory, goal_identity, part_of, take_states

# The fractions of training views are drawn from this range and capped at 1, so that a fifth of the views are whole.
_TRAINING_FRACTIONS = (0.2, 1.2)


class Mode(Protocol):
    """A user's own rule for which steps of an episode a view keeps."""

    def select(self, episode: Observation, count: int, rng: np.random.Generator) -> np.ndarray | Sequence[int]:
        """The steps to keep of a whole episode, in rising order. `count` is what the fraction asks for.

        `rng` starts from the same state for every view of one episode, so that its views can be nested.
        """


class Selection(NamedTuple):
    """The steps that one view keeps. `mode` and `size` are its `ViewKind`."""

    mode: str
    size: float
    steps: np.ndarray


class Readings(NamedTuple):
    """T+1 states and T actions, as the sensors report them."""

    states: States
    actions: np.ndarray | None


class Observer:
    """Selects the steps of each view, and adds sensor errors.

    Its random choices for an episode depend only on the seed, the episode's goal and the episode's number.

    `hidden_keys` are the entries of the states that are never seen. `admit_modes` is given where a stored folder named
    the modes: it raises UserError unless their classes may be imported.
    """

    def __init__(
        self,
        settings: ObserveSettings,
        seed: int,
        hidden_keys: Iterable[str],
        admit_modes: Callable[[Json], None] | None = None,
    ) -> None:
        self.settings, self.seed, self.hidden_keys = settings, seed, tuple(hidden_keys)
        self.admit_modes = admit_modes

    @functools.cached_property
    def _own_modes(self) -> dict[str, Mode]:
        own = self.settings.own_modes
        if own and self.admit_modes:
            self.admit_modes(own)
        return {name: build(mode, f"observe.own_modes.{name}", methods=["select"]) for name, mode in own.items()}

    def check(self) -> None:
        """Builds the user's own modes, so that a mistake in one shows before any work."""
        _ = self._own_modes

    def selections(self, trajectory: Trajectory) -> list[Selection]:
        """The steps to keep, for each mode and fraction, and then for each of `observe.steps`."""
        logged = self.logged(trajectory, false_readings=None)
        episode = _as_view(logged, Readings(self._visible(logged), logged.actions), self.settings)
        rng = self._stream("views", trajectory)
        start, selections = rng.bit_generator.state, []
        for mode in self.settings.modes:
            for fraction in self.settings.fractions:
                rng.bit_generator.state = start
                count = kept_count(fraction, len(episode), self.settings.rounding)
                selections.append(Selection(mode, fraction, self._select(mode, episode, count, rng)))
        for count in self.settings.steps:
            selections.append(Selection(STEPS_MODE, count, np.arange(min(count, len(episode)))))
        return selections

    def logged(self, trajectory: Trajectory, false_readings: sensors.FalseReadings | None) -> Trajectory:
        """The episode with its missing, spurious and swapped events. Views are cut from that, and number its steps.

        Without `false_readings` the length and the goals are right, but a spurious event repeats its neighbour.
        """
        if not self.settings.has_event_noise:
            return trajectory
        return sensors.with_event_noise(trajectory, self.settings, false_readings, self._stream("events", trajectory))

    def read(self, trajectory: Trajectory, false_readings: sensors.FalseReadings | None) -> Readings:
        """Applies the sensors to all T steps of an episode. Without `false_readings` there are no outliers."""
        states, actions = self._visible(trajectory), trajectory.actions
        if self.settings.outliers and false_readings is not None:
            rng = self._stream("outliers", trajectory)
            is_false = rng.random(len(trajectory) + 1) < self.settings.outliers
            states = false_readings.in_states(states, is_false, rng)
            actions = None if actions is None else false_readings.in_actions(actions, is_false, rng)
        if self.settings.sensor_noise:
            states = sensors.with_noise(states, self.settings.sensor_noise, self._stream("sensor", trajectory))
        return Readings(states, actions)

    def full_view(self, trajectory: Trajectory, false_readings: sensors.FalseReadings) -> Observation:
        """The whole episode, with the observer's event noise and sensor errors. Every view is cut from this one."""
        logged = self.logged(trajectory, false_readings)
        return _as_view(logged, self.read(logged, false_readings), self.settings)

    def cut(self, episode: Observation, steps: np.ndarray) -> Observation:
        """The view that keeps these steps of a full view."""
        view = part_of(episode, steps)
        if self.settings.step_numbers:
            return view
        return dataclasses.replace(view, steps=np.arange(len(view)), times=None)  # Times would give the numbers away.

    def random_steps(self, episode: Observation, rng: np.random.Generator) -> np.ndarray:
        """The steps of a view to train on. Its fraction is continuous, so its size hides the episode's length."""
        count = kept_count(min(1.0, rng.uniform(*_TRAINING_FRACTIONS)), len(episode))
        mode = self.settings.modes[int(rng.integers(len(self.settings.modes)))]
        return self._select(mode, episode, count, rng, is_training=True)

    def with_start(self, steps: np.ndarray) -> np.ndarray:
        """Under `known_start`, step 0 joins the steps that a mode selected.

        It comes as an ordinary step, with its action, because a recognizer would take any placeholder for a real one.
        """
        return np.union1d(0, steps) if self.settings.known_start else steps

    def _select(
        self, mode: str, episode: Observation, count: int, rng: np.random.Generator, is_training: bool = False
    ) -> np.ndarray:
        if mode not in self.settings.own_modes:
            return self.with_start(_built_in_steps(mode, len(episode), count, rng, is_training))
        steps = np.array(self._own_modes[mode].select(episode, count, rng))
        if not _are_steps(steps, len(episode)):
            raise ConfigError(
                f"The mode {mode} must select one or more whole numbers from 0 to {len(episode) - 1}, in rising "
                f"order. Asked for {count}, it gave {np.array2string(steps, threshold=12)}. Correct its `select`."
            )
        return self.with_start(steps.astype(np.int64, copy=False))

    def _visible(self, trajectory: Trajectory) -> States:
        if not isinstance(trajectory.states, dict):
            return trajectory.states
        return {key: values for key, values in trajectory.states.items() if key not in self.hidden_keys}

    def _stream(self, purpose: str, trajectory: Trajectory) -> np.random.Generator:
        return seeding.stream(self.seed, purpose, goal_identity(trajectory.goal), trajectory.number)


def _built_in_steps(mode: str, length: int, count: int, rng: np.random.Generator, is_training: bool) -> np.ndarray:
    """Views to train on use other draws than views to score. Changing either would change stored results."""
    if mode == "window":
        starts = length - count + 1
        return np.arange(count) + (rng.integers(starts) if is_training else int(rng.random() * starts))
    if mode == "subset":
        if not is_training:
            rng.random()  # The first draw is the window's, which keeps the two independent.
        return np.sort(rng.permutation(length)[:count])
    return np.arange(length if mode == "given" else count)


def _as_view(trajectory: Trajectory, readings: Readings, settings: ObserveSettings) -> Observation:
    """A step is a state and the action taken in it, so the final state is left out."""
    steps = slice(len(trajectory))
    return Observation(
        states=take_states(readings.states, steps) if "states" in settings.channels else None,
        actions=readings.actions[steps] if readings.actions is not None and "actions" in settings.channels else None,
        steps=np.arange(len(trajectory)),
        times=None if trajectory.times is None else trajectory.times[steps],
        vocabulary=trajectory.vocabulary,
    )


def _are_steps(steps: np.ndarray, length: int) -> bool:
    if steps.ndim != 1 or not len(steps) or steps.dtype.kind not in "iu":
        return False
    return bool(steps[0] >= 0 and steps[-1] < length and (steps[1:] > steps[:-1]).all())
