import numpy as np
import pytest
from mazes import maze_experiment, rooms
from support import plan, refusal, tiny, train
from trials import advice, trial

import gr_runner
from gr_runner.planning import maze

LARGE = rooms(1, 5, 4, 0.3)


@pytest.fixture
def large(tmp_path):
    experiment = maze_experiment(tmp_path, LARGE)
    return lambda *overrides: plan(experiment, "env.random_goals=4", *overrides, config_dir=tmp_path)


def test_a_large_maze_gets_its_recipe_under_what_is_typed(large):
    checked = large("algorithm.params.gamma=0.9", "recognizer=draco")
    settings, (actors, recognizers) = checked.settings, checked.all_specs()
    assert (settings.recipe, settings.train.waves, settings.algorithm.params["gamma"]) == (
        "large_maze/sac",
        [3, 6, 12, 24],
        0.9,
    )
    assert checked.domain.max_steps > 2000 and large("env.max_steps=50").domain.max_steps == 50
    assert set(actors.goals) == set(recognizers.goals) == set(checked.goals) and recognizers.learning.train.waves
    assert large("train.goals=null").all_specs()[0].goals is None and len(large("rollout=per_goal").all_specs()) == 4


def test_a_named_recipe_or_a_reward_of_ones_own_is_left_as_it_is(large):
    stock, named = plan().job.values, large("recipe=point_maze_obstacles/sac").job.values
    assert (named["train"], named["algorithm"], named["env"]["max_steps"]) == (stock["train"], stock["algorithm"], 900)
    own = large("train.reward=distance")
    assert own.settings.train.her.strategy == "future" and own.domain.distance_points == 1


def test_between_cells_the_distance_is_straight_in_the_open_and_follows_the_walls(large):
    domain = large().domain
    layout, geometry = domain.map, domain.way_geometry()
    rng, cells = np.random.default_rng(0), np.array(layout.starts.reachable)
    origins, ends = (cells[rng.integers(len(cells), size=40)] + rng.uniform(-0.4, 0.4, (40, 2)) for _ in range(2))
    coarse = maze.distances(layout.grid, 1)
    # Between cell centres, a way is longer at each corner than one that hugs it.
    assert coarse(origins, ends) == pytest.approx(geometry.between(origins, ends), rel=0.25, abs=0.7)
    assert coarse(np.array([[1.2, 1.9]]), np.array([[4.2, 4.3]])) == pytest.approx(np.hypot(3, 2.4))


def test_the_fine_distances_are_those_of_the_first_release():
    """Cached models and the scores of bayes depend on them."""
    domain = plan().domain
    achieved, desired = np.array([[-4.0, 4.0], [-3.7, 0.3]]), np.array([[2.0, 1.0], [0.13, 2.6]])
    assert domain.goal_distance(achieved, desired).tolist() == [7.242640495300293, 5.614213466644287]


def test_waves_act_in_training_in_the_saved_agent_and_in_its_child(tmp_path):
    brief = [*tiny("point_maze_obstacles", "sac"), "train.her.strategy=null"]
    parent = train(tmp_path, *brief, "train.waves=[4]")
    child = gr_runner.load_agent(train(tmp_path, *brief, f"train.init_from={parent.path}").path)
    state = {"observation": np.zeros(4), "achieved_goal": np.array([1.0, 2.0]), "desired_goal": np.array([0.0, -1.0])}
    assert child.inputs.before[0](state, None)["observation"][4:] == pytest.approx([1, 0, 0, -1, 0, -1, 1, 0])
    assert child.act(state).shape == (2,)
    assert "train.waves" in refusal(*brief[:-1], f"train.init_from={parent.path}")


def test_the_error_of_an_agent_that_fails_says_how_to_train_it_further(tmp_path):
    brief = ["env=minigrid_crossing", "env.goals=[[11,11]]", "rollout.max_attempts=2", "rollout.episodes=2"]
    with pytest.raises(gr_runner.UserError, match=r"docs/training\.md") as caught:
        trial(tmp_path, *brief, "train.timesteps=50", "env.max_steps=60")
    further = advice(str(caught.value).replace("further (", "further ").replace("), lower", " lower"), "further")
    assert trial(tmp_path, *brief, "env.max_steps=60", *further).metrics["rollout/success_rate"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", [(7, 3, 1), (3, 6, 0.2), (1, 12, 0)], ids=["nine rooms", "36 rooms", "corridors"])
def test_an_agent_learns_every_goal_of_a_maze_of_25_cells_a_side(shape, seed, run, tmp_path):
    experiment = maze_experiment(tmp_path, rooms(100 + seed, *shape))
    metrics = run(experiment, "env.random_goals=15", f"seed={seed}", "rollout.episodes=20", config_dir=tmp_path).metrics
    assert min(value for name, value in metrics.items() if name.endswith("first_attempt_success_rate")) >= 0.95
