"""The benchmark `robustness`, on seeds that it does not use itself."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from support import plan

import gr_runner
from gr_runner.benchmarks.built_in import _mismatches, robustness
from gr_runner.benchmarks.catalogue import load_benchmark
from gr_runner.benchmarks.record import Folders, Part
from gr_runner.benchmarks.running import run_benchmark
from gr_runner.config.composing.composer import Composer
from gr_runner.errors import ConfigError

ON_ONE_SEED = """
import dataclasses

from gr_runner.benchmarks.built_in import robustness

BENCHMARK = dataclasses.replace(robustness.BENCHMARK, recognizers=["mirroring", "bayes"])

def read(part, folders):
    return robustness.read(part, folders, seeds=[9000], agents_seed=9100)
"""


def run_trial(folder, *overrides):
    (folder / "benchmark").mkdir(exist_ok=True)
    (folder / "benchmark/trial.py").write_text(ON_ONE_SEED)
    settings = ["hydra/launcher=basic", f"output_root={folder}", f"hydra.sweep.dir={folder / 'out'}", *overrides]
    sweep = run_benchmark(load_benchmark("trial", str(folder)), Composer.of(folder), settings, "maps", None)
    return not sweep.failures()


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("robustness")
    assert run_trial(folder)
    return folder


@pytest.fixture(scope="module")
def mixed(trial):
    return gr_runner.load_dataset(next(trial.glob("benchmarks/converted/trial/maps-*/9000/dataset")))


def ordinary(run, mixed, *overrides):
    problem = ["env=map", f"env.map={mixed.folder.parent / 'map.txt'}", "env.starts=random", "env.random_goals=5"]
    return run(*problem, "seed=9000", "rollout.episodes=4", "noise=none", "video.episodes=0", *overrides)


def test_every_seed_meets_every_family_and_every_environment_both_sizes(monkeypatch, tmp_path):
    monkeypatch.setattr(_mismatches, "record_all", lambda problems, root: ["[]"] * len(problems))
    parts = [robustness.read(part, Folders(tmp_path, tmp_path, tmp_path)) for part in robustness.BENCHMARK.parts]
    assert [[each.unit for each in part] for part in parts] == [list(map(str, range(5000, 5010)))] * 3
    assert len({each.name.partition("-")[2] for part in parts for each in part}) == 5 * 2
    assert parts[0][1].name == "5001-point_maze_four_rooms-20"


def test_each_strength_has_twenty_episodes_and_each_episode_its_own_views(mixed):
    counts = Counter(row["name"].rpartition("/")[0] for row in mixed.episodes)
    assert list(counts.values()) == [20] * 16
    assert len({(row["goal"], row["number"]) for row in mixed.episodes}) == len(mixed)


@pytest.mark.parametrize(
    "name, overrides",
    [
        ("switching/0.6/", ["actor=switching", "actor.share=0.6"]),
        ("sensor noise/0.1/", ["observe.sensor_noise=0.1"]),
        ("outliers/0.3/", ["observe.outliers=0.3"]),
    ],
)
def test_the_views_and_their_goals_are_those_of_an_ordinary_run(run, mixed, name, overrides):
    expected = gr_runner.load_dataset(ordinary(run, mixed, *overrides).directory).queries("prefix")
    queries = [query for query in mixed.queries("prefix") if mixed.episodes[query.episode]["name"].startswith(name)]
    for query, other in zip(queries, expected, strict=True):
        assert query.goal == other.goal
        np.testing.assert_equal(query.observation.states, other.observation.states)
        np.testing.assert_equal(query.observation.actions, other.observation.actions)


def test_kinds_weigh_the_same_and_outside_goals_are_told_from_shortest_paths_alone(run, trial, mixed):
    board = pd.read_csv(trial / "out/scoreboard.csv")
    assert set(board.recognizer) == {"mirroring"}  # No recognizer trains agents on maps.
    values = board[board.part == "maps"].set_index("metric").value
    (queries,) = map(pd.read_parquet, trial.glob("out/*/recognition/queries.parquet"))
    by_kind = queries[queries.fraction < 1].groupby(queries.name.str.partition("/")[0]).credit.mean()
    assert len(by_kind) == 8 and values["accuracy/partial"] == pytest.approx(by_kind.mean(), abs=1e-4)

    candidates = [list(goal) for goal in dict.fromkeys(each.goal for each in mixed if "outside" not in each.name)]
    metrics = ordinary(run, mixed, "env.random_goals=10", f"assume.goals={candidates}", "recognizer=mirroring").metrics
    assert values["open_set_auroc"] == pytest.approx(metrics["recognition/open_set_auroc/all"], abs=1e-4)
    assert by_kind["shortest paths"] == pytest.approx(metrics["recognition/accuracy/partial"])


def test_a_command_that_leaves_no_job_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(_mismatches, "record_all", lambda problems, root: ["[]"])
    with pytest.raises(ConfigError, match="runs none of these recognizers on these parts"):
        run_trial(tmp_path, "recognizer=bayes")


@pytest.mark.slow
def test_recognizers_are_told_of_no_noise_and_get_agents_of_their_own(tmp_path):
    (condition,) = robustness.read(Part("grids"), Folders(tmp_path, tmp_path, tmp_path), [9000], 9100)
    overrides = [*condition.overrides, "recognizer=graql", *condition.recognizer_overrides["graql"]]
    checked = plan(*overrides, f"output_root={tmp_path}")
    context = checked.recognition.context()
    assert checked.settings.noise["name"] == "none" and context.observe.sensor_noise == context.observe.outliers == 0
    assert len(context.candidates) == len(context.actor_keys) == 5
    assert not context.actor_keys & {spec.key for spec in checked.recognizer_specs}
    assert sum(row["name"].startswith("RL agent/") for row in checked.stored.episodes) == 20
