"""Minari datasets in `data.path`."""

import json
import warnings

import numpy as np
import pytest
from gymnasium import spaces
from support import REPOSITORY, plan, queries_of, refusal

from gr_runner.cli.main import main
from gr_runner.envs.domain import goal_space

minari, h5py = pytest.importorskip("minari"), pytest.importorskip("h5py")

PLACES = [(4.0, 0.0), (0.0, 4.0)]


@pytest.fixture
def foreign(tmp_path, monkeypatch):
    """Makes six walks toward PLACES. As in Minari's mazes, the last state already shows another goal."""
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def make(
        data_format="hdf5", scatter=0.0, seen="achieved_goal", keys=("achieved_goal", "desired_goal"), change=None
    ):
        episodes, box = [], spaces.Box(-9, 9, (2,), np.float64)
        for number in range(6):
            goal = np.add(PLACES[number % 2], scatter * number)
            states = {"achieved_goal": np.linspace((1, number / 9), goal, 5), "desired_goal": np.tile(goal, (5, 1))}
            states["desired_goal"][-1] = 7
            states = {"observation": states[seen], **{key: states[key] for key in keys}}
            steps = {"actions": np.ones((4, 2)), "rewards": np.arange(4.0), "truncations": np.zeros(4, bool)}
            if change:
                change(number, states)
            buffer = minari.data_collector.EpisodeBuffer
            episodes.append(buffer(observations=states, terminations=np.arange(4) == 3, infos={}, **steps))
        space = spaces.Dict({key: goal_space(box, box)[key] for key in states})
        with warnings.catch_warnings(action="ignore"):
            minari.create_dataset_from_buffers(
                "walks-v0", episodes, observation_space=space, action_space=box, data_format=data_format
            )
        return [f"data.path={tmp_path}/walks-v0", "recognizer=nearest_goal", f"output_root={tmp_path}/out"]

    return make


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
def test_a_foreign_dataset_has_its_goals_from_desired_goal(foreign, data_format):
    planned = plan(*foreign(data_format))
    last = planned.stored.trajectory(5)
    assert planned.goals == PLACES and last.goal == PLACES[1] and last.step_goals is None and not planned.warnings
    assert last.states["achieved_goal"][0].tolist() == [1, 5 / 9] and last.rewards.tolist() == [0, 1, 2, 3]
    assert last.terminated and "desired_goal" not in planned.stored.full_view(5).states


def test_scattered_goals_are_pointed_out_and_can_be_gathered(foreign, tmp_path):
    overrides = foreign(scatter=0.01)
    assert "6 different goals" in plan(*overrides).warnings[0]
    (tmp_path / "goals.csv").write_text("goal,x,y\neast,4,0\nnorth,0,4\n")
    planned = plan(*overrides, f"data.goals={tmp_path}/goals.csv")
    assert [episode.goal for episode in planned.stored] == PLACES * 3 and "up to 0.0707 away" in planned.warnings[0]


def test_a_goal_far_from_all_listed_ones_is_left_out(foreign, tmp_path):
    def elsewhere(number, states):
        states["desired_goal"] -= 3 * (number == 3)

    (tmp_path / "goals.csv").write_text("goal,x,y\neast,4,0\nnorth,0,4\n")
    planned = plan(*foreign(change=elsewhere), f"data.goals={tmp_path}/goals.csv")
    assert len(planned.stored) == 5 and "Left out 1 episode of 6 with a desired_goal far" in planned.warnings[0]


def test_the_goal_of_the_episode_before_is_no_change_of_mind(foreign):
    def stale(number, states):
        states["desired_goal"][0] = PLACES[1 - number % 2] if number else (8, 8)

    planned = plan(*foreign(change=stale))
    assert planned.goals == PLACES and [episode.goal for episode in planned.stored] == PLACES * 3
    assert not any(episode.step_goals for episode in planned.stored)


def test_broken_episodes_are_left_out_and_counted(foreign):
    def broken(number, states):
        states |= {key: values[: 4 if number == 0 else 5] for key, values in states.items()}
        states["achieved_goal"][1] *= np.nan if number == 2 else 1

    planned = plan(*foreign(change=broken))
    short, not_finite = planned.warnings
    assert len(planned.stored) == 4 and short.endswith("observations: 0.") and not_finite.endswith("infinite: 2.")


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_the_metadata_need_no_spaces(foreign, data_format, tmp_path):
    overrides, path = foreign(data_format), tmp_path / "walks-v0/data/metadata.json"
    digest, metadata = plan(*overrides).stored.digest, json.loads(path.read_text())
    path.write_text(json.dumps({key: value for key, value in metadata.items() if not key.endswith("_space")}))
    assert plan(*overrides).stored.digest == digest


def test_a_vector_of_bytes_is_read_unless_it_was_stored_as_jpeg(foreign, tmp_path):
    overrides, rows = foreign(), np.arange(20, dtype=np.uint8).reshape(5, 4)
    as_jpeg = [minari.dataset._storages.hdf5_storage.encode_frame(rows[0])] * 5  # As Minari 0.5.3 stores them.
    with h5py.File(tmp_path / "walks-v0/data/main_data.hdf5", "a") as file:
        for episode in file.values():
            episode["observations"].update(plain=rows, lossy=as_jpeg)
    planned = plan(*overrides)
    assert np.array_equal(planned.stored.trajectory(0).states["plain"], rows) and planned.warnings[0].endswith("lossy.")


def test_a_copy_of_the_goal_is_refused(foreign):
    assert "cannot be scored" in refusal(*foreign(seen="desired_goal"))


def test_a_dataset_without_goals_is_refused(foreign):
    assert "episode 0: it has no goal" in refusal(*foreign(keys=["achieved_goal"]))


def test_nothing_that_a_dataset_names_is_imported(foreign, tmp_path, monkeypatch):
    overrides, path = foreign(), tmp_path / "walks-v0/data/metadata.json"
    (tmp_path / "named_by_minari.py").write_text(f"open({str(tmp_path / 'marker')!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    named = {"_target_": "named_by_minari.Env", "wrappers": [], "id": None}
    ours = {"environment": named, "noise": named, "seed": 0, "observe": plan().settings.observe.model_dump()}
    ours |= {"model_keys": {}, **dict.fromkeys(("actor", "env_option", "revealing_keys"))}
    spec = json.dumps({"id": "Env-v0", "entry_point": "named_by_minari:Env"})
    path.write_text(json.dumps({**json.loads(path.read_text()), "env_spec": spec, "gr_runner": ours}))
    assert plan(*overrides).goals == PLACES and not (tmp_path / "marker").exists()


@pytest.mark.slow
def test_our_own_export_scores_as_its_run_did(run, tmp_path):
    on_a_map = ["env=map", f"env.map={REPOSITORY}/examples/tracks/hall.map", "env.goals=[[21,2],[21,11],[15,7]]"]
    made = run(*on_a_map, "actor=switching", "rollout.episodes=2", "seed=4", "recognizer=nearest_goal")
    assert main(["export", str(made.directory), "--format", "minari", "--out", str(tmp_path)]) == 0
    again = run(f"data.path={tmp_path}/gr-runner/map-v0", "recognizer=nearest_goal")
    assert queries_of(again).equals(queries_of(made)) and again.metrics["rollout/success_rate"] == 1
