"""Runs one training: evaluates at intervals, keeps the best model, stops early, and checkpoints so as to resume."""

import contextlib
import math
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from threadpoolctl import threadpool_limits

from gr_runner.agents.importing.layouts import ModelChoice, find
from gr_runner.agents.importing.loading import load_for
from gr_runner.agents.spec import ModelSpec
from gr_runner.agents.store import entry
from gr_runner.agents.store.model_store import Curve
from gr_runner.agents.training import distributed
from gr_runner.agents.training.checkpoint import read_checkpoint, write_checkpoint
from gr_runner.agents.training.evaluation import MEAN_RETURN, SUCCESS_RATE, evaluate, in_words, quality
from gr_runner.agents.training.q_learner import TabularLearner
from gr_runner.agents.training.sb3_learner import Sb3Learner
from gr_runner.envs.simulators.randomness import global_generators_kept
from gr_runner.envs.spaces import space_to_json
from gr_runner.errors import SimulatorError, UserError
from gr_runner.tools import console
from gr_runner.tools.files import write_json
from gr_runner.tools.progress import Progress
from gr_runner.types import Json

_CHECKPOINT_SHARE = 0.03  # The share of the time that checkpoints may take, unless train.checkpoint_seconds is set.
_EVALUATIONS_PER_LINE = 5  # How often progress is printed where there is no terminal for a bar.

Learner = Sb3Learner | TabularLearner
"""Both have the same methods, which `Sb3Learner` documents."""


class DivergedError(UserError):
    """Training made a weight, or an output of the policy, NaN or infinite."""


def train(spec: ModelSpec, folder: Path, checkpoint: Path, on_curve: Callable[[Curve], None]) -> Json:
    """Fills `folder` with the model's files, and returns the facts for its manifest."""
    world = distributed.current_world() if spec.processes > 1 else distributed.World()
    if world.leads:
        world.broadcast(spec)
    try:
        with _isolated(spec.threads), spec.domain.make() as env:
            training = _Training(spec, world, env, folder, checkpoint, on_curve)
            with contextlib.closing(training.learner):
                facts = training.run()
    except (SimulatorError, DivergedError):
        if world.leads:  # A corrected environment may have the same key, and must not resume from this training.
            checkpoint.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
        raise
    return facts


def follow() -> None:
    """Under torchrun, every process but the leader runs this: it joins each training that the leader starts."""
    while (spec := distributed.current_world().broadcast(None)) is not None:
        with console.silenced():
            train(spec, Path(), Path(), lambda curve: None)


@contextlib.contextmanager
def _isolated(threads: int) -> Iterator[None]:
    """Limits the threads. Afterwards the caller gets back its own limits, and the global generators that SB3 seeds."""
    own_threads = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with global_generators_kept(), threadpool_limits(threads):
            # Adam's moments for dead units decay into subnormal numbers, which processors handle very slowly.
            torch.set_flush_denormal(True)
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(own_threads)


def _check_soundness(learner: Learner, spec: ModelSpec, failure: Exception | None = None) -> None:
    """Raises if an environment has broken its rules or the training has diverged. Either may explain a `failure`."""
    learner.check_workers()
    sign = None
    if isinstance(failure, ValueError) and "to satisfy the constraint" in str(failure):  # From torch.distributions.
        sign = "its policy gives no valid distribution"  # Finite weights can still overflow.
    for name, values in learner.weights().items():
        if not (finite := np.isfinite(values)).all():
            sign = f"{name} holds {values[~finite][0]}"
            break
    if sign:
        raise DivergedError(
            f"Training {spec.label} diverged: by step {learner.timesteps:,}, {sign}. "
            "Nothing was cached. Lower algorithm.params.learning_rate. If states or rewards are huge, set "
            "train.normalize.observations=true train.normalize.rewards=true."
        ) from None


class _Training:
    def __init__(
        self,
        spec: ModelSpec,
        world: distributed.World,
        env: gym.Env,
        folder: Path,
        checkpoint: Path,
        on_curve: Callable[[Curve], None],
    ) -> None:
        self._spec, self._settings, self._world, self._env = spec, spec.learning.train, world, env
        self._folder, self._checkpoint, self._on_curve = folder, checkpoint, on_curve
        self._curve: Curve = []
        self._started = time.monotonic()
        self._next_checkpoint = self._started + (self._settings.checkpoint_seconds or 0)
        if world.leads:
            console.say(f"Training {spec.label}, for up to {self._settings.timesteps:,} steps.")
        stored, episode_steps = spec.parent, spec.episode_steps(env)
        parent = load_for(env, find(Path(stored.path), ModelChoice()), stored.trust_pickle) if stored else None
        self.learner: Learner = (
            TabularLearner(spec, parent) if spec.is_tabular else Sb3Learner(spec, world, episode_steps, parent)
        )
        # Each evaluation cuts off the running episodes, so whole ones must fit between two evaluations.
        self._interval = max(self._settings.eval.every, episode_steps * self._settings.n_envs * world.size)

    def run(self) -> Json:
        total, learner, spec, leads = self._settings.timesteps, self.learner, self._spec, self._world.leads
        resumed_at = self._resume()
        has_bar = leads and sys.stderr.isatty()
        with Progress(desc="Training", total=total, initial=resumed_at, unit="step", disable=not has_bar) as self._bar:
            try:
                learner.learn(total, self._interval, self._after_interval, self._on_progress)
            except (ValueError, RuntimeError, SimulatorError) as error:
                _check_soundness(learner, spec, error)
                raise
            if not leads:
                return {}
            if not self._curve or self._curve[-1][0] != learner.timesteps:
                self._evaluate()
        learner.save(self._folder)
        write_json(self._folder / entry.CURVES_FILE, self._curve)
        seconds, last = time.monotonic() - self._started, self._curve[-1][1]
        ending = "Stopped early" if learner.timesteps < total else "Finished"
        console.say(f"  {ending} at {learner.timesteps:,} steps after {seconds:.0f} s: {in_words(last)}.")
        return {
            "label": spec.label,
            "algorithm": spec.learning.algorithm.name,
            "timesteps": learner.timesteps,
            "resumed_at": resumed_at,
            "seconds": round(seconds, 1),
            "evaluation": last,
            "warnings": learner.warnings,
            "observation_space": space_to_json(self._env.observation_space),
            "action_space": space_to_json(self._env.action_space),
            "spec": spec.identity(),
        }

    def _on_progress(self) -> None:
        self.learner.check_workers()
        self._bar.update(self.learner.timesteps - self._bar.n)

    def _after_interval(self) -> bool:
        """Evaluates, and saves a checkpoint if one is due. Returns whether to go on training."""
        stop = save = False
        if self._world.leads:
            self._evaluate()
            stop, save = self._is_good_enough(), time.monotonic() >= self._next_checkpoint
        stop, save = self._world.broadcast((stop, save))
        if save and not stop:
            self._save_checkpoint()
        return not stop

    def _evaluate(self) -> None:
        learner, step = self.learner, self.learner.timesteps
        _check_soundness(learner, self._spec)
        measured = learner.scalars() | evaluate(self._spec, self._env, learner.policies(), step)
        scalars = {name: value for name, value in measured.items() if math.isfinite(value)}
        if all(quality(scalars) >= quality(earlier) for _, earlier in self._curve):
            (self._folder / entry.BEST_FOLDER).mkdir(exist_ok=True)
            learner.save(self._folder / entry.BEST_FOLDER)
        self._curve.append((step, scalars))
        self._bar.set_postfix_str(in_words(scalars))
        if self._bar.disable and len(self._curve) % _EVALUATIONS_PER_LINE == 0:
            console.say(f"  {step:,} steps: {in_words(scalars)}")
        self._on_curve(self._curve)

    def _is_good_enough(self) -> bool:
        """Whether the last `eval.patience` evaluations all reach `stop_at_success`, or all reach `stop_at_reward`."""
        settings = self._settings
        recent = [scalars for _, scalars in self._curve[-settings.eval.patience :]]
        return len(recent) == settings.eval.patience and any(
            target is not None and all(scalars.get(name, -math.inf) >= target for scalars in recent)
            for name, target in ((SUCCESS_RATE, settings.stop_at_success), (MEAN_RETURN, settings.stop_at_reward))
        )

    def _save_checkpoint(self) -> None:
        started, pause = time.monotonic(), self._settings.checkpoint_seconds
        states = self._world.gather(self.learner.state())
        if self._world.leads:
            content = {"states": states, "curve": self._curve, "warnings": self.learner.warnings}
            write_checkpoint(self._checkpoint, content)
        now = time.monotonic()
        self._next_checkpoint = now + ((now - started) / _CHECKPOINT_SHARE if pause is None else pause)

    def _resume(self) -> int:
        """Loads the checkpoint if there is a usable one, and returns the steps that it had reached."""
        saved = None
        if self._world.leads and self._checkpoint.is_file():
            try:
                saved = read_checkpoint(self._checkpoint)
            except Exception as error:
                console.warn(f"The checkpoint {self._checkpoint} cannot be used ({error}). Training starts again.")
        if states := self._world.broadcast(saved["states"] if saved else None):
            self.learner.restore(states[self._world.rank])
        if saved:
            self._curve = saved["curve"]
            self.learner.warnings[:] = dict.fromkeys([*saved.get("warnings", ()), *self.learner.warnings])
            console.say(f"  Resuming from the checkpoint at {self.learner.timesteps:,} steps.")
        elif self._world.leads:
            shutil.rmtree(self._folder / entry.BEST_FOLDER, ignore_errors=True)
        return self.learner.timesteps
