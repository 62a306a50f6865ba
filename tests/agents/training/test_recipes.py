import numpy as np
import pytest
from support import train

pytestmark = pytest.mark.slow
RECIPES = {"point_maze_obstacles": 0.95, "point_maze_four_rooms": 0.95, "panda_reach": 0.95, "parking": 0.9}
RECIPES |= {"minigrid_crossing": 0.95, "minigrid_lava": 0.95}


def lowest_success(result):
    return min(
        value
        for name, value in result.metrics.items()
        if name.startswith("goal/") and name.endswith("first_attempt_success_rate")
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("env", RECIPES)
def test_recipes_reach_every_l5_goal(env, seed, run):
    assert lowest_success(run(f"env={env}", "env.task=L5", f"seed={seed}", "rollout.episodes=100")) >= RECIPES[env]


@pytest.mark.parametrize("algorithm", ["td3", "ppo"])
@pytest.mark.parametrize("env", ["point_maze_obstacles", "panda_reach"])
def test_per_goal_recipes_reach_every_l1_goal(env, algorithm, run):
    assert (
        lowest_success(run(f"env={env}", f"algorithm={algorithm}", "rollout=per_goal", "rollout.episodes=40")) >= 0.95
    )


def test_the_fast_path_learns_as_well_as_stock_over_five_seeds(root):
    brief = ["train.timesteps=8000", "train.eval.every=8000", "train.reward=sparse"]
    fast, stock = (
        [
            train(root, *brief, f"seed={seed}", f"train.fast={flag}").curve()[-1][1]["eval/success_rate"]
            for seed in range(5)
        ]
        for flag in ("true", "false")
    )
    print(f"success after 8,000 steps: fast {np.round(fast, 2)}, stock {np.round(stock, 2)}")
    assert np.mean(fast) >= np.mean(stock) - 0.05 and np.mean(stock) > 0.5
