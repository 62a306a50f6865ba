"""One training: evaluate at intervals, keep the best, checkpoint, stop early, and resume after a kill."""

import contextlib
import functools
import math
import shutil
import sys
import time
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import gymnasium as gym
import numpy as np
import torch
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from gr_runner.actors.episode import EpisodeLoop
from gr_runner.actors.noise import RandomOptimalism
from gr_runner.actors.protocol import PolicyActor
from gr_runner.agents.importing.loading import load_stored
from gr_runner.agents.policy.translated import acting_in
from gr_runner.agents.spec import TABULAR_TARGET, ModelSpec
from gr_runner.agents.store import entry
from gr_runner.agents.store.history import PROBES_FILE
from gr_runner.agents.store.model_store import Curve
from gr_runner.agents.training import distributed
from gr_runner.agents.training.probes import EpisodeResult, Probes, scores_of
from gr_runner.agents.training.q_learner import TabularLearner
from gr_runner.agents.training.sb3_learner import Sb3Learner
from gr_runner.agents.training.soundness import DivergedError, check_learning, check_workers, explain_failure
from gr_runner.envs.simulators.randomness import global_generators_kept
from gr_runner.envs.spaces import space_to_json
from gr_runner.errors import SimulatorError, describe
from gr_runner.tools import console, seeding
from gr_runner.tools.files import replacing, write_json
from gr_runner.types import Json, Policy

CHECKPOINT_VERSION = 1
_CHECKPOINT_SHARE = 0.03  # Of the training time, unless train.checkpoint_seconds is set.
_EVALUATIONS_PER_LINE = 5  # Of progress, where there is no terminal for a bar.


def train(spec: ModelSpec, folder: Path, checkpoint: Path, on_curve: Callable[[Curve], None]) -> Json:
    """Fill `folder` with the model's files, and return the facts for its manifest."""
    world = distributed.current_world() if spec.processes > 1 else distributed.World()
    if world.leads:
        world.command(spec)
    try:
        with _isolated(spec.threads), spec.domain.make() as env:
            training = _Training(spec, world, env, folder, checkpoint, on_curve)
            with contextlib.closing(training.learner):
                facts = training.run()
    except (SimulatorError, DivergedError):
        if world.leads:  # Or a corrected environment, which has the same key, would resume from the faulty one.
            checkpoint.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
        raise
    return facts


def follow() -> None:
    """What every process but the first does under torchrun: join each training that the first starts."""
    while (spec := distributed.current_world().command(None)) is not None:
        with console.silenced():
            train(spec, Path(), Path(), lambda curve: None)


@contextlib.contextmanager
def _isolated(threads: int) -> Iterator[None]:
    """SB3 seeds the global generators; a notebook gets its own back afterwards."""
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
        self._incidents: list[str] = []
        """Warnings that say nothing about the model, and so are not repeated when it comes from the cache."""
        self._started = time.monotonic()
        self._next_checkpoint = self._started + (self._settings.checkpoint_seconds or 0)
        if world.leads:
            console.say(f"Training {spec.label}, for up to {self._settings.timesteps:,} steps.")
        parent = load_stored(spec.parent, env) if spec.parent else None
        self.learner: Sb3Learner | TabularLearner
        if spec.learning.algorithm.target == TABULAR_TARGET:
            self.learner = TabularLearner(spec, parent)
        else:
            self.learner = Sb3Learner(spec, world, spec.episode_steps(env), parent)
        settings = self._settings
        # Episodes are cut at each evaluation, so a stretch must have room for whole ones.
        self._every = max(settings.eval.every, spec.episode_steps(env) * settings.n_envs * world.size)
        self._probes = Probes(spec, self.learner, self._every, settings.eval.max_steps or spec.domain.step_limit(env))

    def run(self) -> Json:
        settings, learner, spec = self._settings, self.learner, self._spec
        resumed_at = self._resume()
        interactive = self._world.leads and sys.stderr.isatty()
        with tqdm(
            total=settings.timesteps, initial=resumed_at, unit="step", leave=False, disable=not interactive
        ) as bar:
            self._bar = bar
            self._learn()
            if not self._world.leads:
                return {}
            if not self._curve or self._curve[-1][0] != learner.timesteps:
                self._evaluate()
        learner.save(self._folder)
        write_json(self._folder / entry.CURVES_FILE, self._curve)
        self._write_probes()
        seconds = time.monotonic() - self._started
        ending = "Stopped early" if learner.timesteps < settings.timesteps else "Finished"
        console.say(f"  {ending} at {learner.timesteps:,} steps after {seconds:.0f} s: {_brief(self._curve[-1][1])}.")
        return {
            "label": spec.label,
            "algorithm": spec.learning.algorithm.name,
            "timesteps": learner.timesteps,
            "resumed_at": resumed_at,
            "seconds": round(seconds, 1),
            "evaluation": self._curve[-1][1],
            "warnings": learner.warnings,
            "incidents": self._incidents,
            "observation_space": space_to_json(self._env.observation_space),
            "action_space": space_to_json(self._env.action_space),
            "spec": spec.identity(),
        }

    def _write_probes(self) -> None:
        try:
            probes = self._probes.measure(self._curve, functools.partial(self._play, "probe"))
        except Exception as error:  # An untrained policy can upset a simulator, which must not cost the model.
            self._note(f"Its learning curve has no early points, since playing one failed: {describe(error)}")
        else:
            write_json(self._folder / PROBES_FILE, [(step, _finite(scalars)) for step, scalars in probes])

    def _note(self, incident: str) -> None:
        self._incidents.append(incident)
        console.warn(incident)

    def _learn(self) -> None:
        total = self._settings.timesteps
        between_updates = self._probes.copy_if_due if self._world.leads and self._spec.is_probed else None
        try:
            self.learner.learn(total, self._every, self._at_boundary, self._on_progress, between_updates)
        except (ValueError, RuntimeError, SimulatorError) as error:
            explain_failure(error, self.learner, self._spec)
            raise

    def _on_progress(self) -> None:
        check_workers(self.learner)
        self._bar.update(self.learner.timesteps - self._bar.n)

    def _at_boundary(self) -> bool:
        """Returns whether to go on."""
        stop = save = False
        if self._world.leads:
            self._evaluate()
            stop, save = self._good_enough(), time.monotonic() >= self._next_checkpoint
        stop, save = self._world.decide((stop, save))
        if save and not stop:
            self._save_checkpoint()
        return not stop

    def _evaluate(self) -> None:
        check_learning(self.learner, self._spec)
        scalars = self.learner.scalars()
        for prefix, episodes in self._play("evaluation", self.learner.timesteps, self._settings.eval.episodes).items():
            scalars |= {f"{prefix}/{name}": value for name, value in scores_of(list(episodes)).items()}
        scalars = _finite(scalars)
        if all(_rank(scalars) >= _rank(earlier) for _, earlier in self._curve):
            (self._folder / entry.BEST_FOLDER).mkdir(exist_ok=True)
            self.learner.save(self._folder / entry.BEST_FOLDER)
        self._curve.append((self.learner.timesteps, scalars))
        self._bar.set_postfix_str(_brief(scalars))
        if self._bar.disable and len(self._curve) % _EVALUATIONS_PER_LINE == 0:
            console.say(f"  {self.learner.timesteps:,} steps: {_brief(scalars)}")
        self._on_curve(self._curve)

    def _play(self, purpose: str, step: int, count: int) -> dict[str, Iterator[EpisodeResult]]:
        """On the training's own goals and seeds, never on those of a run's task or dataset."""
        settings, spec, policies = self._settings, self._spec, self.learner.policies()
        seed = seeding.derive(settings.seed, purpose, step)
        pool = sorted(spec.goals, key=str) if spec.goals else spec.domain.goal_pool()
        order = np.resize(seeding.stream(seed, "goals").permutation(len(pool)), count)
        noise = RandomOptimalism(warmup_steps=settings.eval.warmup_steps, jitter=0)
        loop = EpisodeLoop(spec.domain, self._env, noise, seed, max_steps=settings.eval.max_steps, within_training=True)

        def outcomes(plain: Policy) -> Iterator[EpisodeResult]:
            actor = PolicyActor(acting_in(self._env, policies["eval"], plain))
            for number, index in enumerate(order):
                episode = loop.attempt(actor, pool[index], number)
                yield EpisodeResult(cast(float, episode.total_reward), len(episode), episode.success)

        return {prefix: outcomes(policy) for prefix, policy in policies.items()}

    def _good_enough(self) -> bool:
        settings = self._settings
        targets = {"eval/success_rate": settings.stop_at_success, "eval/mean_return": settings.stop_at_reward}
        recent = [scalars for _, scalars in self._curve[-settings.eval.patience :]]
        if len(recent) != settings.eval.patience:
            return False
        for name, target in targets.items():
            if target is not None and all(scalars.get(name, -math.inf) >= target for scalars in recent):
                return True
        return False

    def _save_checkpoint(self) -> None:
        started, pause = time.monotonic(), self._settings.checkpoint_seconds
        states = self._world.gather(self.learner.state())
        if self._world.leads:
            history = {"curve": self._curve, "copies": self._probes.copies, "warnings": self.learner.warnings}
            with replacing(self._checkpoint) as scratch:
                torch.save({"format_version": CHECKPOINT_VERSION, "states": states, **history}, scratch)
        now = time.monotonic()
        if pause is None:
            pause = (now - started) / _CHECKPOINT_SHARE
        self._next_checkpoint = now + pause

    def _resume(self) -> int:
        saved = self._read_checkpoint() if self._world.leads else None
        state = self._world.scatter(saved["states"] if saved else None)
        if state is not None:
            self.learner.restore(state)
        if saved:
            self._curve, self._probes.copies = saved["curve"], saved.get("copies", {})  # The first release kept none.
            self.learner.warnings[:] = dict.fromkeys([*saved.get("warnings", ()), *self.learner.warnings])
            console.say(f"  Resuming from the checkpoint at {self.learner.timesteps:,} steps.")
        elif self._world.leads:
            shutil.rmtree(self._folder / entry.BEST_FOLDER, ignore_errors=True)
        return self.learner.timesteps

    def _read_checkpoint(self) -> dict[str, Any] | None:
        if not self._checkpoint.is_file():
            return None
        try:
            with zipfile.ZipFile(self._checkpoint) as archive:
                if archive.testzip() is not None:  # torch.load skips the checksums.
                    raise ValueError("a checksum does not match")
            saved = torch.load(self._checkpoint, map_location="cpu", weights_only=True)
            if saved["format_version"] > CHECKPOINT_VERSION:
                raise ValueError("it is from a later release")
        except Exception as error:
            self._note(f"The checkpoint {self._checkpoint} cannot be used ({error}). Training starts again.")
            return None
        return saved


def _finite(scalars: dict[str, float]) -> dict[str, float]:
    return {name: value for name, value in scalars.items() if math.isfinite(value)}


def _rank(scalars: dict[str, float]) -> tuple[float, float]:
    """Success first. Among equally successful agents the quicker is better: dense rewards would favour dawdling."""
    if "eval/success_rate" in scalars:
        return scalars["eval/success_rate"], -scalars["eval/mean_length"]
    return 0.0, scalars.get("eval/mean_return", -math.inf)


def _brief(scalars: dict[str, float]) -> str:
    if "eval/success_rate" in scalars:
        return f"success {scalars['eval/success_rate']:.0%}, mean length {scalars['eval/mean_length']:.0f}"
    return f"mean return {scalars.get('eval/mean_return', math.nan):.1f}"
