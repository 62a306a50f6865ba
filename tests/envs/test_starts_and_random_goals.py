"""`env.starts` and `env.random_goals`."""

import numpy as np
import pytest
from support import EXAMPLES, plan, refusal
from trials import trial

from gr_runner.envs.domain import build_domain

PLANNED = ["actor=planner", "noise=none", "env.goals=[[6,6]]", "rollout.episodes=12"]


def starts_of(result):
    domain = build_domain({**result.data.manifest["environment"], "goals": None, "tasks": {}}, "env")
    return [tuple(domain.position(episode.states)[0].tolist()) for episode in result.data]


@pytest.mark.parametrize("env", ["point_maze_obstacles", "minigrid_lava"])
def test_each_episode_draws_a_start_and_never_its_goal(env, tmp_path):
    listed = trial(tmp_path, f"env={env}", *PLANNED, "env.starts=[(1,5),(7,1),(6,6)]")
    assert set(starts_of(listed)) == {(1, 5), (7, 1)}
    drawn = [starts_of(trial(tmp_path, f"env={env}", *PLANNED, "env.starts=random", f"seed={s}")) for s in (0, 0, 1)]
    assert drawn[0] == drawn[1] != drawn[2] and len(set(drawn[0])) > 8
    assert set(drawn[0]) <= set(plan(f"env={env}", "env.starts=random").domain.goal_pool()) - {(6, 6)}


def test_starts_enter_a_models_key_and_drawn_goals_do_not():
    stock, started, drawn = (plan(*more).actor_keys for more in ([], ["env.starts=random"], ["env.random_goals=4"]))
    assert stock == drawn != started


def test_a_start_on_lava_is_refused_and_a_layout_with_starts_needs_no_s():
    assert "the start [2, 1] is on lava" in refusal("env=minigrid_lava", "env.starts=[2,1]")
    bare = ["env.layout='##### #...# #####'", "env.goals=[[1,1]]"]
    assert "env.starts" in refusal(*bare) and plan(*bare, "env.starts=3x1").domain.map.starts.only == (3, 1)


@pytest.mark.parametrize(
    "env",
    [
        *([f"env={name}"] for name in ("point_maze_four_rooms", "minigrid_lava", "parking", "bit_flipping", "puck")),
        ["env=panda_reach"],
        ["env=gym", "env.id=PointMaze_Medium-v3", "rollout=goal_conditioned"],
    ],
    ids=" ".join,
)
def test_the_seed_draws_the_goals_in_any_environment(env):
    def goals(count, seed):
        checked = plan(*env, f"env.random_goals={count}", f"seed={seed}", config_dir=EXAMPLES)
        assert checked.domain.check_goals([np.array(goal).tolist() for goal in checked.goals], "") == checked.goals
        return set(checked.goals)

    few = goals(3, 0)
    assert len(few) == 3 and few < goals(5, 0) and few != goals(3, 1)


def test_goals_that_cannot_be_drawn_are_refused():
    assert "only 28 free places" in refusal("env=parking", "env.random_goals=29")
    assert "the number of goals" in refusal("env.random_goals=true")
    pendulum = ["env=gym", "env.id=Pendulum-v1", "env.random_goals=2"]
    assert "rollout=free" in refusal(*pendulum) and "no goals to draw" in refusal(*pendulum, "rollout=goal_conditioned")
