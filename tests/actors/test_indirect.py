"""Each actor does what it says, as read from its dataset."""

import numpy as np
import pytest
from mazes import map_file, rooms
from support import EXAMPLES, plan, queries_of, refusal
from trials import trial

import gr_runner
from gr_runner.cli.main import main

OPEN = ["." * 61] * 61
SPREAD = ["env.starts=[[30,30]]", "env.goals=[[2,5],[58,10],[25,59]]", "noise=none"]


def octile(one, other):
    gaps = np.abs(np.subtract(one, other))
    return gaps.max(axis=-1) + (np.sqrt(2) - 1) * gaps.min(axis=-1)


def walked(path):
    return np.linalg.norm(np.diff(path, axis=0), axis=1).sum()


@pytest.mark.parametrize("stretch", [1, 1.2, 1.5, 4])
def test_a_detour_has_its_stretch(stretch, tmp_path):
    data = trial(tmp_path, *map_file(tmp_path, OPEN), *SPREAD, "actor=detour", f"actor.stretch={stretch}").data
    for episode in data:
        path = episode.states["achieved_goal"]
        assert walked(path) / octile(path[0], episode.goal) == pytest.approx(stretch, abs=0.06)
        assert episode.step_goals is None and episode.success
    assert len({episode.actions.tobytes() for episode in data}) == len(data)


@pytest.mark.parametrize("env", ["point_maze_four_rooms", "minigrid_crossing", "panda_reach", "map"])
def test_a_detour_has_its_stretch_in_every_environment(env, tmp_path):
    place = [*map_file(tmp_path, rooms(3, 6, 5, 0.3)), "env.random_goals=3"] if env == "map" else [f"env={env}"]
    metrics = trial(tmp_path, *place, "actor=detour", "actor.stretch=2", "noise=none", "rollout.episodes=3").metrics
    assert metrics["rollout/length_over_optimum"] == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("share", [0.3, 0.6, 1])
def test_deceptive_and_switching_actors_turn_at_their_share_and_only_one_means_it(share, tmp_path):
    setting = [*map_file(tmp_path, OPEN), *SPREAD, f"actor.share={share}"]
    switching, deceptive = (trial(tmp_path, *setting, f"actor={name}").data for name in ("switching", "deceptive"))
    decoys = set()
    for episode, feint in zip(switching, deceptive, strict=True):
        path, decoy, turn = (
            episode.states["achieved_goal"],
            episode.step_goals[0],
            episode.step_goals.index(episode.goal),
        )
        assert list(episode.step_goals) == [decoy] * turn + [episode.goal] * (len(path) - turn)
        progress = 1 - octile(path[turn - 1 : turn + 1], decoy) / octile(path[0], decoy)
        assert progress[0] < share <= progress[1] + 1e-9
        assert walked(path[: turn + 1]) == pytest.approx(octile(path[0], decoy) - octile(path[turn], decoy))
        assert walked(path[turn:]) == pytest.approx(octile(path[turn], episode.goal))
        assert np.array_equal(feint.states["achieved_goal"], path) and feint.step_goals is None
        decoys.add((decoy, episode.goal))
    assert len(decoys) == 6


def test_it_turns_before_its_goal_where_the_decoy_lies_behind_that(tmp_path):
    corridor = [*map_file(tmp_path, ["S" + "." * 20]), "env.goals=[[5,0],[20,0]]", "noise=none", "rollout.episodes=1"]
    assert (
        list(trial(tmp_path, *corridor, "actor=switching").data.trajectory(0).step_goals)
        == [(20, 0)] * 4 + [(5, 0)] * 2
    )


def test_the_answer_to_a_view_is_the_goal_held_at_its_end(run):
    result = run("actor=switching", "recognizer=nearest_goal", "rollout.episodes=3", "video.episodes=1")
    data, queries = gr_runner.load_dataset(result.directory), queries_of(result)
    for row, query in zip(queries.itertuples(), data.queries(), strict=True):
        assert row.goal == str(list(data.trajectory(row.episode).step_goals[query.observation.steps[-1]]))
    assert result.models == [] and main(["reproduce", str(result.directory)]) == 0


@pytest.mark.parametrize("env", ["point_maze_obstacles", "minigrid_lava"])
def test_they_steer_an_agent_too(env, root, tmp_path):
    def played(*overrides):
        return trial(root, f"env={env}", "rollout.episodes=3", *overrides, folder=tmp_path)

    direct, switching = played(), played("actor=switching", "actor.base=agent")
    detour = played("actor=detour", "actor.base=agent", "actor.stretch=2.5")
    assert direct.model.key == switching.model.key == detour.model.key
    assert detour.metrics["rollout/length_over_optimum"] == pytest.approx(2.5, abs=0.3)
    domain = plan(f"env={env}").domain
    for episode in switching.data:
        decoy, turn = episode.step_goals[0], episode.step_goals.index(episode.goal)
        left = domain.way_geometry().distance_to(domain.poses(episode.states), domain.goal_position(decoy))
        assert left[turn] <= 0.4 * left[0] + 1e-6 < left[turn - 1] + 2e-6


def test_they_steer_an_agent_in_an_environment_of_the_users_own(run):
    result = run("env=puck", "actor=switching", "rollout.episodes=2", config_dir=EXAMPLES)
    for episode in gr_runner.load_dataset(result.directory):
        left = np.linalg.norm(episode.states["achieved_goal"] - episode.step_goals[0], axis=1)
        assert episode.success and left[episode.step_goals.index(episode.goal)] <= 0.4 * left[0]
    for episode in gr_runner.load_dataset(
        run("env=puck", "actor=detour", "actor.stretch=3", config_dir=EXAMPLES).directory
    ):
        path = episode.states["achieved_goal"]
        assert 2.3 < walked(path) / np.linalg.norm(path[0] - episode.goal) < 3.5


@pytest.mark.slow
@pytest.mark.parametrize("actor", ["detour", "deceptive", "switching"])
def test_they_work_in_parking(actor, run):
    direct, indirect = (run("env=parking", "env.task=L5", f"actor={name}").metrics for name in ("agent", actor))
    assert indirect["rollout/mean_length"] > 1.1 * direct["rollout/mean_length"]
    assert indirect["rollout/success_rate"] > 0.7


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["actor=switching", "env.goals=[[5,5]]"], "two or more goals"),
        (["actor=detour", "rollout=free"], "needs goals"),
        (["actor=detour", "actor.stretch=0.5"], "actor.stretch=0.5"),
        (["actor=deceptive", "actor.share=60"], "actor.share=60"),
        (["env=parking", "actor=detour", "actor.temperature=1"], "steers an agent"),
    ],
)
def test_what_cannot_be_played_is_refused(overrides, cause):
    assert cause in refusal(*overrides)
