"""Records the episodes of the benchmark `robustness`: for each problem, one dataset with every kind of mismatch."""

import dataclasses
import json
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
from scipy import ndimage

from gr_runner.benchmarks.record import setting
from gr_runner.config.composing.composer import Composer
from gr_runner.data.dataset import Dataset
from gr_runner.data.writer import DatasetWriter
from gr_runner.envs.inspection import shared_inspection_envs
from gr_runner.experiments.resolving import resolve
from gr_runner.experiments.runs.plan import make_plan
from gr_runner.experiments.runs.process import one_thread
from gr_runner.tools import console, seeding
from gr_runner.tools.progress import Progress
from gr_runner.types import Goal, Trajectory

BASE, AGENT = "shortest paths", "RL agent"
MISMATCHES = {
    BASE: [""],
    AGENT: ["actor=agent"],
    "noisy planner": ["actor.temperature=0.3", "actor.temperature=1.0"],
    "detours": ["actor=detour actor.stretch=1.5", "actor=detour actor.stretch=2.0"],
    "deception": ["actor=deceptive actor.share=0.3", "actor=deceptive actor.share=0.6"],
    "switching": ["actor=switching actor.share=0.3", "actor=switching actor.share=0.6"],
    "action noise": ["noise=epsilon noise.epsilon=0.2", "noise=epsilon noise.epsilon=0.4"],
    "sensor noise": ["observe.sensor_noise=0.1", "observe.sensor_noise=0.3"],
    "outliers": ["observe.outliers=0.1", "observe.outliers=0.3"],
}
"""For each kind, the overrides of each strength."""
EPISODES = 20  # For each strength, shared evenly among the candidates.
OUTSIDE_GOALS = 5
MAP_SIDE, WALLED_SHARE, WALL_SMOOTHING_CELLS = 48, 0.3, 2.0


class Problem(NamedTuple):
    seed: int
    env: str
    candidates: int
    folder: Path


def record_all(problems: list[Problem], output_root: Path) -> list[str]:
    """Writes `dataset` into each problem's folder. Returns each problem's candidates, as JSON."""
    pool = joblib.Parallel(min(len(problems), joblib.cpu_count()), batch_size=1, return_as="generator")
    results = pool(joblib.delayed(_record_problem)(problem, output_root) for problem in problems)
    return list(Progress(results, "Recording episodes", total=len(problems), unit="problem"))


def _record_problem(problem: Problem, output_root: Path) -> str:
    problem.folder.mkdir()
    common = [f"env={problem.env}", "env.starts=random", f"env.random_goals={problem.candidates}", "actor=planner"]
    common += ["noise=none", f"rollout.episodes={EPISODES // problem.candidates}", f"seed={problem.seed}"]
    common.append(setting("output_root", output_root))
    kinds = dict(MISMATCHES)
    if problem.env == "map":
        del kinds[AGENT]  # The recipe for agents suits only smaller maps.
        common.append(setting("env.map", _write_map(problem)))
    composer, episodes, actor_models = Composer(), list[Trajectory](), dict[str, str]()
    log = console.diverted(problem.folder / "recording.log")
    with log, one_thread(), shared_inspection_envs(), tempfile.TemporaryDirectory() as scratch:
        for kind, strengths in kinds.items():
            for strength in strengths:
                dataset = _record(composer, [*common, *strength.split()], scratch)
                episodes += _as_sensed(dataset, f"{kind}/{strength.rpartition('=')[2] or 'candidate'}")
                actor_models |= dataset.manifest["model_keys"]
        candidates = dataset.goals
        # Under one seed, a larger draw of goals includes the smaller. Episodes toward the further goals count only in
        # the open-set AUROC, so they join the kind that they are to be told from.
        wider = _record(composer, [*common, f"env.random_goals={problem.candidates + OUTSIDE_GOALS}"], scratch)
        episodes += [each for each in _as_sensed(wider, f"{BASE}/outside") if each.goal not in candidates]

    # The manifest tells of no noise, and lists the actor's models so that a recognizer that would use one is refused.
    manifest = wider.manifest | {"actor": {"name": "mixed"}, "model_keys": actor_models}
    counts = Counter[Goal]()
    with DatasetWriter(problem.folder / "dataset", manifest, wider.observer) as writer:
        for episode in episodes:  # An episode's goal and number choose the random stream of its views.
            writer.add(dataclasses.replace(episode, number=counts[episode.goal]))
            counts[episode.goal] += 1
    return json.dumps(candidates)


def _record(composer: Composer, overrides: list[str], scratch: str) -> Dataset:
    """The episodes that a run with these overrides records. Of two overrides of one key, the later wins."""
    plan = make_plan(resolve(composer, composer.compose_typed(overrides)))
    return plan.dataset_in(Path(tempfile.mkdtemp(dir=scratch)))


def _as_sensed(dataset: Dataset, prefix: str) -> list[Trajectory]:
    """The episodes with the sensors' errors in them. All states become floats, as the noisy ones of a grid are."""
    sensed = []
    for index, episode in enumerate(dataset):
        states, actions = dataset.readings(index)
        assert isinstance(states, dict) and isinstance(episode.states, dict)
        states = {key: values.astype(float) for key, values in (episode.states | states).items()}
        sensed.append(dataclasses.replace(episode, states=states, actions=actions, name=f"{prefix}/{index}"))
    return sensed


def _write_map(problem: Problem) -> Path:
    """Smooth, winding walls around one connected floor."""
    noise = seeding.stream(problem.seed, "robustness map").random((MAP_SIDE, MAP_SIDE))
    height = ndimage.gaussian_filter(noise, WALL_SMOOTHING_CELLS)
    regions, _ = ndimage.label(height < np.quantile(height, 1 - WALLED_SHARE))
    marks = np.where(regions == np.bincount(regions[regions > 0]).argmax(), ".", "#")
    (path := problem.folder / "map.txt").write_text("\n".join(map("".join, marks)) + "\n")
    return path
