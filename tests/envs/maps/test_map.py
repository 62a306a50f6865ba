import itertools

import cv2
import numpy as np
import pytest
from mazes import map_file, rooms
from support import REPOSITORY, plan, plugin, refusal, summary
from trials import trial

import gr_runner
from gr_runner.cli.main import main

SHARED_MAPS = REPOSITORY.parent / "shared/real-data/maps"
HALL = ["S...#.#.", ".##.#.##", "........"]


def length(episode):
    return np.linalg.norm(np.diff(episode.states["achieved_goal"], axis=0), axis=1).sum()


def test_the_eight_moves_go_clockwise_from_the_right_and_cut_no_corner(tmp_path):
    domain = plan(*map_file(tmp_path, ["....", ".S..", ".#.."]), "env.goals=[[3,0]]").domain
    with domain.make() as env:
        outcomes = []
        for action in range(8):
            domain.reset(env, (3, 0), 0)
            state, reward, *_ = env.step(action)
            outcomes.append((*state["achieved_goal"], round(reward, 2)))
    stays, diagonal = (1, 1, -1), -1.41
    assert outcomes == [(2, 1, -1), stays, stays, stays, (0, 1, -1), (0, 0, diagonal), (1, 0, -1), (2, 0, diagonal)]


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["env.goals=[[1,1]]"], "is on a wall. Cells are [column, row] from the top left; the nearest goal is [0, 1]"),
        (["env.goals=[[7,0]]"], "is unreachable from the start"),
        (["env.goals=[[8,0]]"], "lies outside the 8×3 map"),
        (["env.goals=[[0,0]]"], "is the start cell"),
        (["env.goals=[[3,0]]", "env.starts=[[1,1]]"], "env.starts: the start [1, 1] is on a wall"),
        (["env.goals=[[3,0]]", "env.starts=[[0,0],[7,0]]"], "the start [7, 0] is unreachable from the start [0, 0]"),
        (["env.goals=[[3,0]]", "env.starts=anywhere"], "give a list of cells"),
        (["env.random_goals=16"], "has only 15 free places"),
        (["env.random_goals=2", "env.goals=[[3,0]]"], "Set one of them to null"),
        ([], "needs goals"),
        (["env.goals=[[3,0]]", "algorithm=dqn"], "use actor=agent"),
    ],
)
def test_a_problem_that_cannot_be_played_is_refused(overrides, cause, tmp_path):
    assert cause in refusal(*map_file(tmp_path, HALL), *overrides)


def test_random_starts_lie_in_the_closed_room_of_the_goals(tmp_path):
    page = map_file(tmp_path, ["........", ".#####..", ".#...#..", ".#####..", "........"])
    for episode in trial(tmp_path, *page, "env.goals=[[2,2],[4,2]]", "actor=detour").data:
        assert episode.success and set(episode.states["achieved_goal"][:, 1]) == {2}
    assert "[0, 0] is unreachable from the goal [2, 2]" in refusal(*page, "env.goals=[[2,2],[0,0]]")


def test_nobody_acts_on_an_open_plane():
    assert "Give env.map=FILE" in refusal("env=map", "env.goals=[[1,1]]")


def test_origin_and_resolution_place_the_map(tmp_path):
    placed = ["env.origin=[-1,10]", "env.resolution=0.05", "env.goals=[[-0.66,10.11]]", "noise=none"]
    result = trial(tmp_path, *map_file(tmp_path, HALL), *placed)
    path = result.data.trajectory(0).states["achieved_goal"]
    assert path[[0, -1]].tolist() == [[-1, 10], [-0.65, 10.1]] and length(result.data.trajectory(0)) == pytest.approx(
        0.45
    )
    assert result.metrics["rollout/length_over_optimum"] == pytest.approx(1)


def test_each_goal_of_a_scenario_has_its_own_starts_and_a_recognizer_is_not_told_them(tmp_path):
    map_file(tmp_path, HALL, "hall.map")
    rows = ["0\tmaps/hall.map\t8\t3\t" + "\t".join(cells) + "\t0" for cells in ("0072", "5072", "3202")]
    (tmp_path / "few.scen").write_text("\n".join(["version 1", *rows]))
    overrides = ["env=map", f"env.scenarios={tmp_path}/few.scen", "noise=none", "recognizer=nearest_goal"]
    played = {(*episode.states["achieved_goal"][0], *episode.goal) for episode in trial(tmp_path, *overrides).data}
    assert played == {(0, 0, 7, 2), (5, 0, 7, 2), (3, 2, 0, 2)}
    told = plan(*overrides).recognition.context().domain
    assert (told.scenario_rows, told.starts) == (None, "random")


def scenario(folder, *problems):
    map_file(folder, HALL, "hall.map")
    (folder / "few.scen").write_text("\n".join(f"0 hall.map 8 3 {' '.join(cells)} 0" for cells in problems))
    return ["env=map", f"env.scenarios={folder}/few.scen", "rollout.episodes=4"]


def test_no_recognizer_learns_which_start_was_made_for_which_goal(tmp_path):
    paired, cause = scenario(tmp_path, "0072", "3202"), "would learn the goal from the start alone"
    stored, other = (trial(tmp_path, *paired, f"seed={seed}").data.folder for seed in (0, 1))
    for overrides in (paired, [f"data.path={stored}"]):
        for source in ("data.folds=2", f"data.train={other}"):
            assert cause in refusal(*overrides, source, "recognizer=neighbours")
    with pytest.raises(gr_runner.UserError, match=cause):
        list(plan(f"data.path={stored}", "data.folds=2", *plugin("Constant")).recognition.context().training)
    plan(f"data.path={stored}", "data.folds=2", "recognizer=nearest_goal").recognition.prepare()


def test_starts_that_are_shared_or_random_may_be_learnt_from(tmp_path):
    paired = scenario(tmp_path, "0072", "3202")
    from_anywhere = trial(tmp_path, *paired, "env.starts=random", "rollout.episodes=20").data.folder
    assert (
        len(plan(*paired, f"data.train={from_anywhere}", "recognizer=neighbours").recognition.context().training[:])
        == 40
    )
    shared = trial(tmp_path, *scenario(tmp_path, "0072", "0002", "3272", "3202")).data.folder
    assert (
        len(plan(f"data.path={shared}", "data.folds=2", "recognizer=neighbours").recognition.context().training[:]) == 4
    )


def test_distances_that_cannot_fit_in_memory_are_refused_at_once(tmp_path):
    field = map_file(tmp_path, ["." * 400] * 300)
    assert "120,000 cells × 9,000 goals" in refusal(*field, "env.random_goals=9000", "recognizer=cost_difference")


@pytest.mark.skipif(not SHARED_MAPS.is_dir(), reason="needs the Moving AI benchmark orz100d")
def test_the_planners_paths_are_as_long_as_moving_ai_lists(tmp_path):
    scenarios = SHARED_MAPS / "orz100d.map.scen"
    rows = [line.split()[4:] for line in scenarios.read_text().splitlines()[1:] if line.strip()]
    listed = {tuple(map(int, row[:4])): float(row[4]) for row in rows}
    few = ["env.random_goals=25", "rollout.episodes=1", "noise=none"]
    for episode in trial(tmp_path, "env=map", f"env.scenarios={scenarios}", *few).data:
        assert length(episode) == pytest.approx(listed[(*episode.states["achieved_goal"][0], *episode.goal)], abs=0.01)


def test_a_run_holds_its_map_and_notices_an_edit(run, root, tmp_path):
    overrides = [*map_file(tmp_path, rooms(0, 4, 3, 0.3)), "env.random_goals=3", "env.starts=random", "actor=detour"]
    first = run(*overrides, "video.episodes=1", "recognizer=nearest_goal")
    assert not summary(first.directory)["warnings"] and (first.directory / "figures/paths.png").is_file()
    episode = gr_runner.load_dataset(first.directory).trajectory(0)
    reader = cv2.VideoCapture(str(next(first.directory.glob("videos/episode-0_*"))))
    x, y = (episode.states["achieved_goal"][0] + 0.5) * 30
    assert np.abs(reader.read()[1][int(y), int(x)].astype(int) - (160, 70, 20)).max() < 40

    again = [*overrides, "video.episodes=1", "recognizer=nearest_goal", "skip_finished=true", f"output_root={root}"]
    assert plan(*again).finished_in() == first.directory
    map_file(tmp_path, rooms(1, 4, 3, 0.3))
    assert plan(*again).finished_in() is None
    (tmp_path / "floor.txt").unlink()
    assert main(["reproduce", str(first.directory)]) == 0
    rescored = run(f"data.path={first.directory}", "recognizer=nearest_goal").metrics
    assert all(
        rescored[name] == first.metrics[name] for name in ("recognition/accuracy/all", "rollout/length_over_optimum")
    )


def test_an_agent_learns_a_map_and_its_key_follows_the_content_alone(tmp_path):
    def overrides(rows, name):
        return [*map_file(tmp_path, rows, name), "env.goals=[[7,2]]", "actor=agent", "noise=none"]

    keys = [plan(*overrides(*given)).actor_keys for given in ((HALL, "a"), (HALL, "b"), ([*HALL, "#" * 8], "c"))]
    assert [one == other for one, other in itertools.pairwise(keys)] == [True, False]
    learned = trial(tmp_path, *overrides(HALL, "a"), "rollout.deterministic=true", "train.eval.every=2000")
    assert learned.metrics["rollout/mean_length"] == 9
