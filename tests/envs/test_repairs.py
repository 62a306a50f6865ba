"""Simulator libraries that fail as they ship."""

import numpy as np
import pytest
from support import plan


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
