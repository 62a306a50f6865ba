"""The main job, read back from what it wrote."""

import json
import pkgutil
import shutil
import time

import numpy as np
import pyarrow.parquet as pq
import pytest
from support import QUICK, SMOKE, client, episodes, plan, same_episode, summary

import gr_runner

HOUR = 3600
FIXED_AGENT = "train.seed=0"


def test_the_default_job_reaches_every_goal(default_run):
    for goal in ("5_5", "7_4", "4_7"):
        assert default_run.metrics[f"goal/{goal}/first_attempt_success_rate"] >= 0.95
    assert default_run.metrics["rollout/distinct_episodes"] == 30
    assert 0.9 < default_run.metrics["rollout/suboptimality"] < 1.25


def test_the_run_folder_keeps_the_contract(default_run):
    folder, facts = default_run.directory, summary(default_run.directory)
    assert (facts["format_version"], facts["status"], facts["error"], facts["warnings"]) == (1, "finished", None, [])
    assert {"train", "rollout", "video", "track"} <= set(facts["seconds"])
    assert {"key", "path", "timesteps", "source"} <= set(facts["models"][0])
    manifest = json.loads((folder / "dataset/manifest.json").read_text())
    assert {"format_version", "spaces", "goals", "environment", "model_key", "noise", "versions"} <= set(manifest)
    rows = pq.read_table(folder / "dataset/episodes.parquet").to_pylist()
    assert [row["episode"] for row in rows] == list(range(30)) and rows[0]["goal"] == "[5, 5]"
    steps = pq.read_table(folder / "dataset/steps.parquet").to_pandas().query("episode == 0")
    assert steps["t"].tolist() == list(range(rows[0]["length"] + 1))
    assert steps.iloc[-1][["action", "policy_action", "reward"]].isna().all() and steps.iloc[:-1].notna().all(axis=None)
    assert steps["reward"].sum() == pytest.approx(rows[0]["return"])
    assert steps["obs.desired_goal"].iloc[0].tolist() == [0, 0]
    assert (
        np.linalg.norm(steps["obs.achieved_goal"].iloc[-1])
        <= 0.45
        < np.linalg.norm(steps["obs.achieved_goal"].iloc[-2])
    )
    assert pq.read_table(folder / "dataset/observations.parquet").num_rows == 30 * 2 * 5


def test_random_optimalism_acts(default_run):
    openings = set()
    for episode in episodes(default_run).values():
        assert (episode.actions[:4] == episode.actions[0]).all() and (episode.actions[4] != episode.actions[0]).all()
        openings.add(episode.actions[0].tobytes())
        intended, executed = episode.policy_actions[4:], episode.actions[4:]
        ratio = executed / intended
        assert np.abs(ratio - 1).max() <= 0.01 + 1e-6
        assert ((executed != intended) | (np.abs(intended) == 1)).mean() > 0.999
        assert abs(np.corrcoef(ratio.T)[0, 1]) < 0.5
    assert len(openings) == 30


def test_the_stored_actions_replay_in_a_fresh_simulator(default_run):
    domain = plan().domain
    for episode in list(episodes(default_run).values())[::7]:
        with domain.make() as env:
            states = [domain.reset(env, episode.goal, None), *(env.step(action)[0] for action in episode.actions)]
        assert np.array_equal([state["observation"] for state in states], episode.states["observation"])


def test_a_second_run_trains_nothing_and_repeats_every_byte_with_video_off(default_run, run):
    again = run()
    assert again.models[0].source == "cache" and again.dataset_digest == default_run.dataset_digest
    for name in ("episodes.parquet", "steps.parquet", "observations.parquet", "manifest.json"):
        assert (again.directory / "dataset" / name).read_bytes() == (
            default_run.directory / "dataset" / name
        ).read_bytes()


def test_a_model_trained_anew_gives_the_same_data_as_the_cached_one(run, tmp_path):
    fresh, cached = run(SMOKE, f"output_root={tmp_path}"), [run(SMOKE) for _ in range(2)][-1]
    assert (fresh.models[0].source, cached.models[0].source) == ("trained", "cache")
    assert fresh.dataset_digest == cached.dataset_digest


def test_an_episode_ignores_the_number_of_episodes_and_the_other_goals(default_run, run):
    other = run("env.goals=[[8,8],[4,7]]", "rollout.episodes=2", "observe.fractions=[0.5]", "observe.modes=[subset]")
    assert other.models[0].key == default_run.models[0].key
    assert all(same_episode(episodes(other)[(4, 7), n], episodes(default_run)[(4, 7), n]) for n in range(2))
    views = [gr_runner.load_dataset(result.directory).observations("subset", 0.5) for result in (other, default_run)]
    assert np.array_equal(views[0][2].steps, views[1][20].steps)


def test_the_seed_changes_the_episodes(default_run, run):
    other = run("seed=1", FIXED_AGENT, "rollout.episodes=1")
    assert other.models[0].source == "cache"
    assert not same_episode(episodes(other)[(5, 5), 0], episodes(default_run)[(5, 5), 0])


def test_without_noise_or_sampling_all_episodes_are_one(default_run, run):
    metrics = run("noise=none", "rollout.deterministic=true", "rollout.episodes=3").metrics
    assert (
        metrics["rollout/distinct_episodes"],
        metrics["rollout/path_distance"],
        metrics["rollout/suboptimality"],
    ) == (3, 0, 1)


def test_suboptimality_compares_episodes_from_the_same_start(default_run, run):
    varied = ["rollout=transfer", "rollout.env.start_jitter=0.35", "rollout.episodes=4"]
    metrics = run(*varied, "noise=none", "rollout.deterministic=true").metrics
    assert (metrics["rollout/distinct_episodes"], metrics["rollout/suboptimality"]) == (12, 1)


def test_an_unreachable_goal_stops_the_run_and_keeps_the_model(run, root, tmp_path):
    with pytest.raises(gr_runner.UserError, match=r"(?s)goal \[5, 5\].*0% \(0 of 3\).*train.init_from"):
        run(SMOKE, "rollout.require_success=true", "rollout.max_attempts=3", f"hydra.run.dir={tmp_path}")
    facts = summary(tmp_path)
    assert facts["status"] == "failed" and client(root).get_run(facts["mlflow_run_id"]).info.status == "FAILED"
    assert run(SMOKE).models[0].source == "cache"
    with pytest.raises(gr_runner.UserError, match="incomplete"):
        gr_runner.load_dataset(tmp_path)


def test_rejected_attempts_are_counted(run):
    result = run("env=minigrid_lava", "env.goals=[[1,3]]", "noise.warmup_steps=40", "rollout.episodes=30")
    attempts = sum(episode.attempts for episode in episodes(result).values())
    assert attempts > 30 and all(episode.success for episode in episodes(result).values())
    assert (result.metrics["rollout/rejected_attempts"], result.metrics["rollout/success_rate"]) == (
        attempts - 30,
        30 / attempts,
    )


def test_per_goal_trains_one_agent_for_each_goal(run):
    result = run("env=minigrid_lava")
    assert (
        len({model.key for model in result.models}) == 3 and result.metrics["rollout/first_attempt_success_rate"] > 0.9
    )
    assert run("env=minigrid_lava", "env.goals=[[4,7]]").models[0].key == result.models[2].key


def test_transfer_acts_in_the_other_problem(default_run, run):
    result = run("rollout=transfer", "rollout.env=point_maze_four_rooms", "env.goals=[[4,1]]", "rollout.episodes=2")
    manifest = gr_runner.load_dataset(result.directory).manifest
    assert result.models[0].key == default_run.models[0].key
    assert (manifest["environment"]["name"], manifest["goals"]) == ("point_maze_four_rooms", [[4, 1]])
    jittered = run("rollout=transfer", "rollout.env.start_jitter=0.25", "rollout.episodes=2")
    assert len({episode.states["observation"][0].tobytes() for episode in episodes(jittered).values()}) == 6


def test_free_rollouts_of_any_gym_environment(run):
    result = run("env=gym", "env.id=Pendulum-v1", "rollout=free", SMOKE, "video.episodes=1")
    data = gr_runner.load_dataset(result.directory)
    assert "rollout/success_rate" not in result.metrics and data.trajectory(0).truncated
    assert data.observations("prefix", 0.3)[0].flatten().shape == (30, 4)
    assert len(list(result.directory.glob("videos/*.webm"))) == 1


def test_the_python_api(default_run):
    view = gr_runner.load_dataset(default_run.directory).observations(mode="prefix", fraction=0.3)[0]
    assert "desired_goal" not in view.states and not hasattr(view, "goal")
    assert np.array_equal(view.flatten(), np.hstack([view.states["observation"], view.actions]))
    agent = gr_runner.load_agent(default_run.models[0].path)
    observation = {key: value[9] for key, value in episodes(default_run)[(5, 5), 0].states.items()}
    assert np.array_equal(agent.act(observation), agent.action_distribution(observation).mean)


def test_observers_see_only_their_channels_through_their_sensors(default_run, run):
    data = gr_runner.load_dataset(
        run("observe.channels=[states]", "observe.sensor_noise=0.5", "rollout.episodes=1").directory
    )
    full, part, true = data.observations("prefix", 1.0)[0], data.observations("subset", 0.3)[0], data.trajectory(0)
    assert full.actions is None and same_episode(true, episodes(default_run)[(5, 5), 0])
    assert np.std(full.states["observation"] - true.states["observation"][:-1]) == pytest.approx(0.5, rel=0.1)
    assert np.array_equal(part.states["observation"], full.states["observation"][part.steps])
    assert np.array_equal(full.states["achieved_goal"], full.states["observation"][:, :2])


def test_a_used_folder_loses_nothing(run, tmp_path):
    first = run(SMOKE, f"hydra.run.dir={tmp_path}")
    run(SMOKE, "noise=none", f"hydra.run.dir={tmp_path}")
    assert (
        summary(tmp_path / ".earlier" / "1")["dataset_digest"]
        == first.dataset_digest
        != summary(tmp_path)["dataset_digest"]
    )


def test_skip_finished_passes_over_identical_configs_only(run):
    first = run(SMOKE, "noise.jitter=0.123")
    assert run(SMOKE, "noise.jitter=0.123", "skip_finished=true").directory == first.directory
    shutil.rmtree(first.directory / "dataset")
    assert run(SMOKE, "noise.jitter=0.123", "skip_finished=true").directory != first.directory


@pytest.fixture
def takes_an_hour(monkeypatch):
    """Makes the clock jump in each call of a function. Returns the list of the jumps."""
    clock, jumps = time.perf_counter, []
    monkeypatch.setattr(time, "perf_counter", lambda: clock() + HOUR * len(jumps))

    def slow_down(name):
        function = pkgutil.resolve_name(name)
        monkeypatch.setattr(name, lambda *arguments: jumps.append(name) or function(*arguments))
        return jumps

    return slow_down


def test_every_phase_is_counted_and_only_once(run, takes_an_hour):
    steps = {
        "start": "experiments.runs.job.write_record",
        "train": "experiments.runs.models.report_warnings",
        "rollout": "experiments.runs.recording.write_preview",
        "recognition": "experiments.runs.run.write_results",
        "figures": "plotting.figures.draw_views",
        "video": "plotting.video.record",
        "track": "storage.tracking.mlflow_run.MlflowRun.create",
    }
    for name in steps.values():
        takes_an_hour(f"gr_runner.{name}")
    result = run(*QUICK, "recognizer=nearest_goal")
    assert {phase: seconds // HOUR for phase, seconds in result.seconds.items()} == dict.fromkeys(steps, 1)


def test_a_recognizers_time_leaves_out_the_training_that_fell_to_its_job(run, takes_an_hour):
    hours = takes_an_hour("gr_runner.agents.training.loop.train")
    overrides = ["env=minigrid_lava", "actor=planner", "rollout.episodes=1", "recognizer=graql", "recognizer.seed=77"]
    overrides.append("rollout.require_success=false")
    trainer, follower = (run(*overrides, "recognizer.agent.train.timesteps=200") for _ in range(2))
    assert trainer.seconds["train"] > HOUR * len(hours) > follower.seconds["train"]
    for result in (trainer, follower):
        own = result.metrics["recognition/seconds/learn_domain"] + result.metrics["recognition/seconds/adapt"]
        assert 0 < own < result.seconds["recognition"] < HOUR
    assert trainer.metrics["recognition/seconds/agents"] == follower.metrics["recognition/seconds/agents"]
