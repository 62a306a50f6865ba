"""Simulator libraries that fail as they ship."""

import numpy as np
import pytest
from support import cli, plan, refusal
from trials import PPO, advice, trial


def test_fetch_pursues_the_chosen_goal():
    goal = (1.4, 0.65, 0.6)
    domain = plan("env=gym", "env.id=FetchReach-v4", "rollout=goal_conditioned", f"env.goals=[{list(goal)}]").domain
    with domain.make() as env:
        state = domain.reset(env, goal, 0)
        assert state["achieved_goal"] == pytest.approx([1.342, 0.749, 0.535], abs=0.002)
        for _ in range(15):
            state, reward, _, _, info = env.step(np.append(10 * (goal - state["achieved_goal"]), 0).clip(-1, 1))
    assert state["achieved_goal"] == pytest.approx(goal, abs=0.01) and (reward, info["is_success"]) == (0, 1)


@pytest.mark.parametrize("name", [["env=parking"], ["env=gym", "env.id=parking-v0"]])
def test_highway_env_draws_under_the_dummy_video_driver(name, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    with plan(*name).domain.make(render=True) as env:
        env.reset(seed=0)
        assert len(np.unique(env.render().reshape(-1, 3), axis=0)) > 3


@pytest.mark.slow
def test_kitchens_nested_goal_is_one_hidden_entry_and_cannot_be_chosen(tmp_path):
    kitchen = [
        "env=gym",
        "env.id=FrankaKitchen-v1",
        "env.max_steps=3",
        "env.kwargs.tasks_to_complete=[microwave]",
        *PPO,
    ]
    chosen = [*kitchen, "rollout=goal_conditioned", "env.goals=[[0.5]]"]
    data = trial(tmp_path, *chosen, *advice(refusal(*chosen), "Set")).data
    assert data.trajectory(0).states["desired_goal"].tolist() == [[-0.75]] * 4
    assert set(data.observations()[0].states) == {"observation", "achieved_goal"}


def test_unstable_physics_is_a_warning_and_mujoco_leaves_no_log_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cheetah = ["env=gym", "env.id=HalfCheetah-v5", "env.max_steps=35"]
    idle = ["actor.name=idle", "actor._target_=plugins.Scripted", "actor.action=[0,0,0,0,0,0]", "rollout.episodes=1"]
    assert trial(tmp_path, *cheetah, *idle).warnings == []
    (warning,) = trial(tmp_path, *cheetah, *idle, "env.wrappers=[simulators.Explodes]").warnings
    assert "MuJoCo restarted it" in warning and not (tmp_path / "MUJOCO_LOG.TXT").exists()


@pytest.mark.slow
def test_a_command_leaves_no_mujoco_log_file(tmp_path):
    code, output = cli("env=gym", "env.id=HalfCheetah-v5", "dry_run=true", cwd=tmp_path)
    assert code == 0 and not (tmp_path / "MUJOCO_LOG.TXT").exists(), output


@pytest.mark.slow
def test_fetch_learns_to_reach_chosen_goals(run):
    fetch = [
        "env=gym",
        "env.id=FetchReach-v4",
        "rollout=goal_conditioned",
        "env.goals=[[1.42,0.68,0.6],[1.28,0.82,0.48]]",
    ]
    her = ["train.her.strategy=future", "train.normalize.observations=true", "train.timesteps=6000"]
    params = ["learning_rate=0.001", "gamma=0.95", "learning_starts=500", "policy_kwargs.net_arch=[64,64]"]
    result = run(*fetch, *her, *(f"algorithm.params.{param}" for param in params), "recognizer=nearest_goal")
    assert result.metrics["rollout/first_attempt_success_rate"] >= 0.9
    assert result.metrics["recognition/accuracy/prefix/100"] == 1
