import numpy as np
import pytest
from mazes import map_file, maze_experiment, rooms
from support import plan, refusal
from trials import advice, trial

from gr_runner.actors.episode import EpisodeLoop

FIVE = ["point_maze_obstacles", "point_maze_four_rooms", "minigrid_crossing", "minigrid_lava", "panda_reach"]
WARM_UP = 4


def first_attempts(count, *overrides, config_dir=None):
    checked = plan("actor=planner", *overrides, config_dir=config_dir)
    with checked.domain.make() as env:
        loop = EpisodeLoop(checked.domain, env, checked.episodes.noise, checked.settings.seed)
        return {
            g: [loop.attempt(checked.episodes.actor_plan.actor({}), g, n) for n in range(count)] for g in checked.goals
        }


@pytest.mark.parametrize("count", [2, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.parametrize("env", FIVE)
def test_it_reaches_every_goal_at_the_first_attempt(env, count):
    for episodes in first_attempts(count, f"env={env}", "env.task=L5", "seed=7").values():
        survivors = [episode.success for episode in episodes if episode.success or len(episode) > WARM_UP]
        assert np.mean(survivors) >= 0.95


@pytest.mark.parametrize(("env", "most"), list(zip(FIVE, [1.05, 1.05, 1, 1, 1.05], strict=True)))
def test_without_noise_it_is_optimal_and_needs_no_model(env, most, tmp_path):
    result = trial(tmp_path, f"env={env}", "actor=planner", "noise=none", "rollout.episodes=1")
    assert result.model is None and 0.98 <= result.metrics["rollout/length_over_optimum"] <= most


def test_a_grids_optimum_counts_the_turns(tmp_path):
    """From (3, 1) facing east: right, 4 down, right, 2 west, right, 2 up."""
    (episode,) = first_attempts(1, "env=minigrid_lava", "noise=none", "env.goals=[[1,3]]")[1, 3]
    assert episode.actions.tolist() == [1, 2, 2, 2, 2, 1, 2, 2, 1, 2, 2]


def test_it_drives_the_ball_through_corridors_one_cell_wide(tmp_path):
    experiment = maze_experiment(tmp_path, rooms(5, 1, 12, 0))
    played = first_attempts(1, experiment, "env.random_goals=4", "env.starts=random", config_dir=tmp_path)
    assert all(episode.success for (episode,) in played.values())


def test_its_moves_are_boltzmann_rational_and_equal_ways_vary(tmp_path):
    field = [*map_file(tmp_path, [".....", ".S...", "....."]), "env.goals=[[3,1]]", "noise=none"]
    first_moves = [episode.actions[0] for episode in first_attempts(1500, *field, "actor.temperature=1")[3, 1]]
    root = np.sqrt(2)
    weights = np.exp(-np.array([2, 2 * root, 2 + root, 2 + 2 * root, 4, 2 + 2 * root, 2 + root, 2 * root]))
    assert np.bincount(first_moves) / 1500 == pytest.approx(weights / weights.sum(), abs=0.03)
    ways = first_attempts(20, *field[:2], "env.goals=[[4,0]]", "noise=none")[4, 0]
    assert {tuple(episode.actions) for episode in ways} == {(7, 0, 0), (0, 7, 0), (0, 0, 7)}


@pytest.mark.parametrize("env", ["point_maze_obstacles", "minigrid_crossing", "panda_reach"])
def test_a_temperature_makes_it_stray(env, tmp_path):
    warm = [f"env={env}", "actor=planner", "noise=none", "rollout.episodes=2", "actor.temperature=0.7"]
    metrics = trial(tmp_path, *warm).metrics
    assert metrics["rollout/length_over_optimum"] > 1.1 and metrics["rollout/distinct_episodes"] == 6
    assert trial(tmp_path, *warm, "rollout.deterministic=true").metrics["rollout/length_over_optimum"] < 1.05


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["env=parking", "actor=planner"], "no shortest paths are known"),
        (["env=parking", "actor=detour", "actor.base=planner"], "no shortest paths are known"),
        (["actor=planner", "env.wrappers=[gymnasium.wrappers.FlattenObservation]"], "env.wrappers"),
        (["actor=deceptive", "train.timesteps=5000"], "steers the planner"),
    ],
)
def test_an_actor_that_does_not_fit_is_refused_with_a_fix(overrides, cause):
    message = refusal(*overrides)
    assert cause in message
    if "wrappers" not in cause:
        assert plan(*overrides, *advice(message.replace("Use", "use"), " use")).agents


def test_on_a_map_the_noise_free_length_is_known_without_playing(tmp_path):
    quiet = [*map_file(tmp_path, rooms(2, 9, 6, 0.3)), "env.random_goals=8", "env.starts=random", "noise=none"]
    assert trial(tmp_path, *quiet).metrics["rollout/suboptimality"] == 1
