"""Fits the constants of `inverse_planning` by maximum likelihood, and prints them.

    python benchmarks/fit_inverse_planning.py [CHECKOUT]

It always uses simulated actors. CHECKOUT is a clone of douglasat/GRPS, the source of the benchmark `robot_paths`. Its
tuning scenes together weigh as much again.
"""

import dataclasses
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import plan
from maps import caves
from scipy.optimize import minimize

from gr_runner.actors.episode import EpisodeLoop
from gr_runner.benchmarks.built_in import robot_paths
from gr_runner.benchmarks.record import Folders, Part
from gr_runner.data.observer.sensors import FalseReadings
from gr_runner.evaluation.checks import allowed_goals
from gr_runner.evaluation.scored_queries import ScoredQueries
from gr_runner.recognition.costs.distances import GoalDistances
from gr_runner.recognition.costs.filter import Constants, Filter
from gr_runner.recognition.costs.legs import Leg, LegTracker, ViewEnd
from gr_runner.types import Observation

# As often as each is listed.
ACTORS = [["actor=planner", f"actor.temperature={value}"] for value in (0, 0, 0.1, 0.3, 1)]
ACTORS += [["actor=detour"], ["actor=deceptive"], ["actor=switching"]]
FIRST_SEED = 9000  # No published figure uses these.
GOALS, EPISODES, VIEWS = 6, 2, 5
PULL_TO_THE_START = 0.001  # Keeps a constant that the data say little about where it is.


class Recorded(LegTracker):
    """Keeps the legs, which do not depend on the constants."""

    def __init__(self, distances: GoalDistances, points: np.ndarray, steps: np.ndarray) -> None:
        super().__init__(distances, points, steps, sensor_noise=0)
        self.legs: list[Leg] = []

    def on_leg(self, rows: np.ndarray, leg: Leg) -> None:
        self.legs.append(leg)


@dataclasses.dataclass
class Query:
    legs: list[Leg]
    ending: ViewEnd
    truth: int
    allowed: np.ndarray


def query(distances: GoalDistances, points: np.ndarray, view: Observation, truth: int, allowed: np.ndarray) -> Query:
    walk = Recorded(distances, points[:1], view.steps[:1])
    for row in range(1, len(view)):
        walk.advance(points[row : row + 1], view.steps[row : row + 1])
    return Query(walk.legs, walk.view_end(slice(None)), truth, allowed)


def simulated(root: Path) -> Iterator[Query]:
    places = [[f"env={name}"] for name in ("point_maze_obstacles", "point_maze_four_rooms", "minigrid_crossing")]
    places += [["env=map", f"env.map={caves(root, side)}"] for side in (48, 128)]
    for seed, overrides in enumerate((place + actor for place in places for actor in ACTORS), FIRST_SEED):
        checked = plan(root, *overrides, "env.starts=random", f"env.random_goals={GOALS}", f"seed={seed}")
        domain, goals, rng = checked.domain, checked.goals, np.random.default_rng(seed)
        distances = GoalDistances(
            domain.way_geometry(), np.array([domain.goal_position(goal) for goal in goals]), keeps_off_walls=True
        )
        loop = EpisodeLoop(domain, domain.make(), checked.episodes.noise, seed, candidates=goals)
        for goal, number in ((goal, number) for goal in goals for number in range(EPISODES)):
            episode = loop.until_success(checked.episodes.actor_plan.actor({}), goal, number, 10)
            whole = checked.observer.full_view(episode, FalseReadings([]))
            for _ in range(VIEWS):
                view = checked.observer.cut(whole, checked.observer.random_steps(whole, rng))
                truth = goals.index(episode.goal_at(view.steps[-1]))
                yield query(distances, domain.poses(view.states), view, truth, np.ones(GOALS, bool))


def from_scene(root: Path, checkout: Path, scene: Part) -> Iterator[Query]:
    (root / scene.name).mkdir()
    (condition,) = robot_paths.read(scene, Folders(checkout, root / scene.name, root))
    checked = plan(root, *condition.overrides)
    domain, goals = checked.domain, checked.goals
    distances = GoalDistances(
        domain.way_geometry(), np.array([domain.goal_position(goal) for goal in goals]), keeps_off_walls=True
    )
    for track, allowed in zip(checked.stored, allowed_goals(checked.stored, goals), strict=True):
        whole = checked.observer.full_view(track, FalseReadings([]))
        for selection in checked.observer.selections(track):
            view = checked.observer.cut(whole, selection.steps)
            yield query(distances, domain.poses(view.states), view, goals.index(track.goal), allowed)


class Batch:
    """Queries with as many goals, those with the most legs first."""

    def __init__(self, queries: list[Query]) -> None:
        queries = sorted(queries, key=lambda one: -len(one.legs))
        self.legs = [
            joined([one.legs[number] for one in queries if len(one.legs) > number])
            for number in range(len(queries[0].legs))
        ]
        self.ending = joined([one.ending for one in queries])
        self.truth, self.allowed = np.array([one.truth for one in queries]), np.array([one.allowed for one in queries])

    def verdicts(self, constants: Constants) -> ScoredQueries:
        model = Filter(constants)
        belief = model.first_belief(*self.allowed.shape)
        for leg in self.legs:
            belief[: len(leg.size)] = model.after(belief[: len(leg.size)], leg)
        weights = model.posterior(belief, self.ending) * self.allowed
        return ScoredQueries(weights / weights.sum(axis=1, keepdims=True), self.truth)

    def log_loss(self, constants: Constants) -> float:
        return -np.log(self.verdicts(constants).scores[np.arange(len(self.truth)), self.truth]).mean()


def joined(rows: list) -> tuple:
    if isinstance(rows[0], np.ndarray):
        return np.concatenate(rows)
    return type(rows[0])(*(joined(list(parts)) for parts in zip(*rows, strict=True)))


def fitted(batches: list[Batch]) -> Constants:
    start = np.log(dataclasses.astuple(Constants()))

    def loss(logs: np.ndarray) -> float:
        fit = np.mean([batch.log_loss(Constants(*np.exp(logs))) for batch in batches])
        return fit + PULL_TO_THE_START * np.square(logs - start).sum()

    result = minimize(
        loss, start, method="L-BFGS-B", bounds=[(at - 2, at + 2) for at in start], options={"maxiter": 20}
    )
    return Constants(*(float(f"{value:.2g}") for value in np.exp(result.x)))


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        batches = {"simulated": Batch(list(simulated(Path(root))))}
        if sys.argv[1:]:
            checkout, scenes = Path(sys.argv[1]), [part for part in robot_paths.BENCHMARK.parts if part.is_tuning]
            batches["scenes"] = Batch([one for scene in scenes for one in from_scene(Path(root), checkout, scene)])
    print(constants := fitted(list(batches.values())))
    for name, batch in batches.items():
        verdicts = batch.verdicts(constants)
        print(f"{name}: accuracy {verdicts.credit.mean():.3f}, calibration error {verdicts.calibration_error:.3f}")


if __name__ == "__main__":
    main()
