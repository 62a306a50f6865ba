"""What earlier releases wrote, and what was written against them. Never regenerate a fixture."""

import dataclasses
import lzma
import shutil

import numpy as np
import pandas as pd
import pytest
from support import TESTS, client, plan, summary

import gr_runner
from gr_runner.cli.main import main
from gr_runner.config.sections import section_of
from gr_runner.storage.migrations.added_keys import ADDED_KEYS
from gr_runner.storage.record import read_record, result_keys


def test_format_version_1_opens_whole(tmp_path):
    from gr_runner.agents.store.entry import verified_manifest
    from gr_runner.storage.summary import Summary

    root = shutil.copytree(TESTS / "fixtures" / "v1", tmp_path / "v1")
    folder = root / "sweep" / "0"
    data, record, facts = gr_runner.load_dataset(folder), read_record(folder), Summary.read(folder)
    assert (len(data), data.manifest["digest"], facts.status) == (2, facts.dataset_digest, "finished")
    assert record["model_keys"] == [model["key"] for model in facts.models]
    agent, episode = gr_runner.load_agent(root / "models" / facts.models[0]["key"]), data.trajectory(1)
    np.testing.assert_allclose(agent.action_distribution(episode.states).mean[:-1], episode.policy_actions, atol=1e-5)
    entries = {verified_manifest(path)["algorithm"]: path for path in (root / "models").glob("[!.]*")}
    assert gr_runner.load_agent(entries["q_learning"]).table
    assert main(["report", str(root / "sweep"), "--out", str(tmp_path / "report")]) == 0
    assert main(["score", str(folder), "recognizer=nearest_goal"]) == 0

    import torch

    from gr_runner.agents.curiosity.dynamics import load_dynamics
    from gr_runner.agents.training.distributed import World
    from gr_runner.agents.training.sb3_learner import Sb3Learner
    from gr_runner.config.job import JobConfig
    from gr_runner.experiments.runs.plan import make_plan

    assert load_dynamics(entries["sac"], "").calibrated
    learner = Sb3Learner(make_plan(JobConfig(record["config"])).all_specs()[0], World(), 8, None)
    learner.restore(torch.load(root / "checkpoint.pt", weights_only=True)["states"][0])
    learner.learn(24, 100, lambda: True, lambda: None)
    assert learner.model.replay_buffer.size() == 24


FIRST_RELEASE_VERSIONS = {
    "torch": "2.13.0+cpu",
    "numpy": "2.4.6",
    "gymnasium": "1.4.0",
    "stable-baselines3": "2.9.2",
    "sb3-contrib": "2.9.2",
    "gymnasium-robotics": "1.4.2",
    "mujoco": "4.2.0",
}


def test_the_default_model_keeps_its_key_and_a_grid_its_data(lava):
    """A grid is whole numbers throughout, so its digest is the same on every machine."""
    assert dataclasses.replace(plan().all_specs()[0], versions=FIRST_RELEASE_VERSIONS).key == "1ecf4ee07c71542e"
    assert lava.dataset_digest.startswith("9c502c6eb5eba169")


def test_each_added_key_defaults_to_what_old_records_are_given():
    values = result_keys(plan().job.values)  # Without a PPO, its trainer counts as the stock one.
    for key, default in ADDED_KEYS.items():
        section, name = section_of(values, key)
        assert section[name] == default


def test_the_scores_of_version_1_are_reproduced(root, tmp_path):
    folder, store = shutil.copytree(TESTS / "fixtures/v1/scored", tmp_path / "run"), f"output_root={root}"
    assert main(["reproduce", str(folder), store]) == 0
    assert main(["score", str(folder), "recognizer=nearest_goal", store]) == 0
    scores = folder / "scores/nearest_goal"
    earlier = pd.read_parquet(scores / ".earlier/1/queries.parquet")
    again = pd.read_parquet(scores / "queries.parquet")
    assert set(again) - set(earlier) == {"steps_seen", "episode_length"} and again[list(earlier)].equals(earlier)
    assert main(["report", str(folder), "--out", str(tmp_path / "report")]) == 0
    assert len(pd.read_csv(tmp_path / "report/recognizer_differences.csv")) == 1

    alone = shutil.copytree(folder / "dataset", tmp_path / "alone")
    assert main(["score", str(alone), "recognizer=graql", store]) == 0
    earlier = pd.read_parquet(folder / "recognition/queries.parquet")
    again = pd.read_parquet(alone / "scores/graql/queries.parquet")
    assert set(again) - set(earlier) == {"steps_seen", "episode_length"} and again[list(earlier)].equals(earlier)
    assert main(["export", str(folder), "--format", "csv", "--out", str(tmp_path / "csv")]) == 0
    stored = np.stack(pd.read_parquet(folder / "dataset/steps.parquet")["sensed.observation"])
    assert np.array_equal(pd.read_csv(tmp_path / "csv/steps.csv", engine="pyarrow").filter(like="sensed.obs"), stored)


def test_the_mlflow_store_of_version_1_opens_and_serves_its_runs(run, tmp_path):
    folder, facts = TESTS / "fixtures/v1/scored", summary(TESTS / "fixtures/v1/scored")
    (tmp_path / "mlflow.db").write_bytes(lzma.decompress((TESTS / "fixtures/v1/mlflow.db.xz").read_bytes()))
    shutil.copytree(folder, tmp_path / "mlartifacts" / facts["mlflow_run_id"] / "artifacts")
    metrics = client(tmp_path).get_run(facts["mlflow_run_id"]).data.metrics
    again = run(f"data.path={facts['mlflow_run_id']}", "recognizer=nearest_goal", f"output_root={tmp_path}")
    assert again.metrics["recognition/accuracy/all"] == pytest.approx(metrics["recognition/nearest_goal/all"])


def test_a_recognizer_and_a_noise_written_against_version_1_run_unchanged(run):
    recognizer = ["recognizer=draco", "recognizer._target_=released_plugins.MeanEnd", "~recognizer.measure"]
    noise = ["noise=none", "noise._target_=released_plugins.Sticky"]
    assert run("env=minigrid_lava", *recognizer, *noise).metrics["recognition/accuracy/prefix/100"] > 0.9


def test_a_dataset_of_version_2_its_link_and_a_saved_recognizer_open_whole(root, tmp_path):
    folder = shutil.copytree(TESTS / "fixtures/v2", tmp_path / "v2")
    data = gr_runner.load_dataset(folder / "linked")
    walk = data.trajectory(1)
    assert data.goal_names == {(8, 1): "door", (2, 7): "desk", (9, 9): "lift"} and walk.actions is None
    assert (walk.name, walk.subject, walk.times.tolist()) == ("b", "p2", [0, 0.5, 1, 1.5])
    assert set(walk.candidates) == {(8, 1), (2, 7)} and list(walk.step_goals) == [(8, 1), (8, 1), (2, 7), (2, 7)]
    assert main(["reproduce", str(folder / "linked"), f"output_root={root}"]) == 0
    recognizer = gr_runner.load_recognizer(folder / "recognizer")
    assert recognizer.goals[recognizer.update([3.0, 6.0]).argmax()] == (2, 7)


def test_a_run_on_a_map_is_reproduced_without_the_maps_file(root, tmp_path):
    folder = shutil.copytree(TESTS / "fixtures/v2/map", tmp_path / "run")
    assert main(["reproduce", str(folder), f"output_root={root}"]) == 0


def test_results_of_version_2_a_kept_import_and_a_list_of_written_files_open_whole(root, tmp_path):
    folder = shutil.copytree(TESTS / "fixtures/v3", tmp_path / "v3")
    assert [walk.name for walk in gr_runner.load_dataset(folder / "tracks")] == ["a", "b"]
    assert main(["reproduce", str(folder / "tracks"), f"output_root={root}"]) == 0
    assert main(["report", str(folder / "tracks"), "--out", str(folder / "report")]) == 0


def test_a_log_of_version_3_its_answers_and_a_recognizer_of_version_2_open_whole(root, tmp_path):
    folder = shutil.copytree(TESTS / "fixtures/v3", tmp_path / "v3")
    data = gr_runner.load_dataset(folder / "log")
    case = data.trajectory(1)
    assert (case.name, case.goal, case.action_names) == ("b", "café", ("boil", "grind", "pour"))
    assert data.manifest["format_version"] == 3 and data.observer.settings.swapped == 0.3
    # The stored answers and judgements fit only if the questions still get the same ids.
    assert main(["reproduce", str(folder / "log"), f"output_root={root}"]) == 0
    assert main(["report", str(folder / "log"), "--out", str(folder / "report")]) == 0
    recognizer = gr_runner.load_recognizer(folder / "log_recognizer")
    assert recognizer.goals == ["café", "tea"]
    assert recognizer.update(action="grind") == pytest.approx([2.5 / 3, 0.5 / 3])


def test_a_dataset_of_version_4_keeps_its_problems():
    data = gr_runner.load_dataset(TESTS / "fixtures/v4/log")
    assert data.manifest["format_version"] == 4
    assert [(case.problem, case.action_names) for case in data] == [("home", ("boil",)), ("work", ("grind", "boil"))]


def test_problem_files_of_version_3_open_whole(root, tmp_path):
    folder = shutil.copytree(TESTS / "fixtures/v3/problems", tmp_path / "problems")
    problem = gr_runner.load_dataset(folder).trajectory(0)
    assert (problem.goal, problem.action_names) == ("(lit a), (lit b)", ("(light b)",))
    assert "(domain lamps)" in problem.task.domain and len(problem.candidates) == 2
    assert main(["reproduce", str(folder), f"output_root={root}"]) == 0
