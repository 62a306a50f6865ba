"""The public writer, and what the format can hold."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from support import EXAMPLES, plugin, queries_of, refusal, summary

import gr_runner
from gr_runner import Trajectory, UserError
from gr_runner.cli.main import main
from gr_runner.storage.layout import RunFolder

PLACES = {"door": (4, 0), "=desk, $1": (0, 4), "lift": (-4, 0), "never": (0, -4)}
DOOR, DESK, LIFT, _ = PLACES.values()


def line(goal, points=11, **facts):
    return Trajectory(np.linspace((0, 0), goal, points), goal=goal, times=np.arange(points) * 0.4, **facts)


@pytest.fixture(scope="module")
def walks(tmp_path_factory):
    turn = np.vstack([np.linspace((0, 0), (3, 0), 6), np.linspace((3, 0), DESK, 6)[1:]])
    episodes = [
        line(DOOR, subject="@p1", name="first"),
        line(DOOR, 21, subject="p2", candidates=[DOOR, LIFT]),
        Trajectory(turn, times=np.arange(11.0), step_goals=[DOOR] * 5 + [DESK] * 6),
        line(LIFT, candidates=[DOOR, DESK]),
        line(DOOR, 2),
    ]
    return gr_runner.write_dataset(tmp_path_factory.mktemp("data") / "walks", iter(episodes), PLACES)


def test_states_times_subjects_names_candidates_and_changes_come_back(walks):
    first, second, turning, _, shortest = gr_runner.load_dataset(walks.folder)
    assert (walks.goals, walks.goal_names[DESK], walks.action_space) == (list(PLACES.values()), "=desk, $1", None)
    assert np.array_equal(first.states, line(DOOR).states) and np.array_equal(first.times, line(DOOR).times)
    assert (first.actions, first.rewards, first.reset_seed, first.candidates, first.step_goals) == (None,) * 5
    assert (first.subject, first.name, second.number, second.candidates) == ("@p1", "first", 1, [DOOR, LIFT])
    assert (turning.goal, turning.step_goals, len(shortest)) == (DESK, [DOOR] * 5 + [DESK] * 6, 1)
    assert walks.trajectory(-2).goal == LIFT and np.array_equal(walks.trajectory(-2).states[-1], LIFT)
    assert [query.goal for query in walks.queries("prefix") if query.episode == 2] == [DOOR, DOOR, DESK, DESK, DESK]


def test_goals_that_are_text_beside_states_are_learnt_drawn_and_filmed(run, tmp_path):
    places = {"2nd door": DOOR, "my desk": DESK}
    episodes = [
        Trajectory(np.linspace((shift, -shift), place, 11), goal=name)
        for name, place in places.items()
        for shift in (-1, 0, 1)
    ]
    data = f"data.path={gr_runner.write_dataset(tmp_path / 'walks', episodes).folder}"
    result = run(data, "recognizer=neighbours", "data.folds=2", "video.episodes=1")
    assert summary(result.directory)["warnings"] == [] and result.metrics["recognition/accuracy/prefix/100"] == 1
    assert list(RunFolder(result.directory).written_files().values()).count("videos") == 2
    assert "Give goals as coordinates" in refusal(data, "recognizer=nearest_goal")


def test_such_a_dataset_is_scored_drawn_and_filmed(walks, run):
    result = run(f"data.path={walks.folder}", "recognizer=nearest_goal", "video.episodes=1")
    table, metrics = queries_of(result), result.metrics
    assert summary(result.directory)["warnings"] == [] and len(list(result.directory.glob("videos/*.webm"))) == 3
    restricted = table.query("episode == 1").filter(like="score.")
    assert restricted.notna().all().tolist() == [True, False, True, False]
    assert table.query("episode == 3")["credit"].isna().all() and metrics["recognition/open_set_episodes"] == 1
    assert metrics["recognition/chance"] == pytest.approx((1 / 4 + 1 / 2 + 1 / 4 + 1 / 4) / 4)
    assert metrics["recognition/accuracy/prefix/100"] == pytest.approx((1 + 1 + 1 + 1 / 4) / 4)
    written = pd.read_csv(result.directory / "recognition/queries.csv")
    assert written["subject"][0] == "'@p1" and "'=desk, $1" in set(written["goal_name"])
    assert main(["report", str(result.directory), "--out", str(result.directory / "report")]) == 0


@pytest.mark.parametrize("typed", ["[LIFT,door]", "lift,door", "[lift,[4,0]]", "[[-4,0],[4.0,0]]"])
def test_candidates_and_priors_go_by_name(typed, walks, run):
    table = queries_of(
        run(f"data.path={walks.folder}", *plugin("Spy"), f"assume.goals={typed}", "assume.prior={door:3,lift:1}")
    )
    assert table.filter(like="score.").iloc[0].to_dict() == {"score.[-4, 0]": 0.25, "score.[4, 0]": 0.75}


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["recognizer=draco"], "needs actions, and these episodes have states alone"),
        (["recognizer=nearest_goal", "observe.channels=[states,actions]"], "have no actions"),
        (["recognizer=bayes"], "has no simulator"),
        (["recognizer=bayes", "env=minigrid_lava"], "does not fit env=minigrid_lava: it has states of shape (2,)"),
        (["recognizer=nearest_goal", "assume.goals=[dor,lift]"], "Did you mean 'door'"),
    ],
)
def test_what_such_a_dataset_cannot_serve_is_refused(overrides, expected, walks):
    assert expected in refusal(f"data.path={walks.folder}", *overrides)


def test_exports_hold_the_goal_of_each_step(walks, tmp_path, capsys):
    for kind, code in (("csv", 0), ("npz", 0), ("minari", 1)):
        assert main(["export", str(walks.folder), "--format", kind, "--out", str(tmp_path / kind)]) == code
    assert "Minari needs actions" in capsys.readouterr().err
    expected = ["[4, 0]"] * 5 + ["[0, 4]"] * 6
    assert pd.read_csv(tmp_path / "csv/steps.csv").query("episode == 2")["goal"].tolist() == expected
    arrays = np.load(tmp_path / "npz/dataset.npz")
    assert arrays["2/goal"].tolist() == expected and arrays["subject"].tolist() == ["@p1", "p2", "", "", ""]


@pytest.mark.parametrize("named_when", ["writing", "scoring"])
def test_a_runs_states_alone_score_as_they_do_in_the_run(named_when, lava, run, tmp_path):
    bare = [
        Trajectory({key: episode.states[key] for key in ("observation", "achieved_goal")}, goal=episode.goal)
        for episode in gr_runner.load_dataset(lava.directory)
    ]
    env = {named_when: ["env=minigrid_lava"]}
    gr_runner.write_dataset(tmp_path, bare, overrides=[*env.get("writing", []), "noise=random_optimalism"])
    bayes = ["recognizer=bayes", "recognizer.agents=2"]
    ours = run(f"data.path={tmp_path}", *env.get("scoring", []), *bayes)
    theirs = run(f"data.path={lava.directory}", "observe.channels=[states]", *bayes)
    assert queries_of(ours).equals(queries_of(theirs))


def test_a_copy_through_the_writer_has_the_same_digest(feints, tmp_path):
    copy = gr_runner.write_dataset(tmp_path, gr_runner.load_dataset(feints.directory), None, ["env=puck"], EXAMPLES)
    assert copy.digest == feints.dataset_digest


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"states": np.full((11, 2), np.nan)}, "must be finite, and row 0"),
        ({"states": np.zeros((11, 3))}, r"must have the shape \(2,\)"),
        ({"states": {"x": np.zeros(11)}}, "must be an array"),
        ({"states": np.full((11, 2), "a")}, "must be numbers"),
        ({"times": np.zeros(11)}, "times must rise"),
        ({"times": None}, "differs from the first in having time"),
        ({"actions": np.zeros((10, 2))}, "differs from the first in having action"),
        ({"goal": (9, 9)}, "not among `goals`"),
        ({"goal": "door"}, "is not among `goals`"),
        ({"goal": None}, "has no goal"),
        ({"candidates": [(9, 9)]}, "not among `goals`"),
        ({"step_goals": [DESK] * 11}, "must be the last of its step_goals"),
    ],
)
def test_a_bad_episode_is_named_and_nothing_is_left(change, expected, tmp_path):
    with pytest.raises(UserError, match=f"Episode 1 \\(odd\\): .*{expected}"):
        gr_runner.write_dataset(
            tmp_path / "data", [line(DOOR), dataclasses.replace(line(DOOR, name="odd"), **change)], PLACES
        )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("overrides", [[], ["env=minigrid_lava"]])
def test_episodes_of_actions_alone_are_stored_scored_and_exported(overrides, run, tmp_path):
    episodes = [
        Trajectory(None, actions=[n % 2, 2, 1][: 2 + n % 2], goal=(1, 2 + n % 2), success=True) for n in range(4)
    ]
    data = gr_runner.write_dataset(tmp_path / "data", episodes, overrides=overrides)
    view = data.observations("prefix", 1.0)[1]
    assert view.states is None and view.actions.tolist() == [1, 2, 1] and not data.trajectory(1).has_states
    scored = [f"data.path={data.folder}", *plugin("Constant")]
    result = run(*scored, "video.episodes=1", "observe.outliers=0.1")
    assert result.metrics["recognition/accuracy/all"] == 0.5 and summary(result.directory)["warnings"] == []
    assert main(["export", str(data.folder), "--format", "csv", "--out", str(tmp_path / "csv")]) == 0
    assert main(["report", str(result.directory), "--out", str(tmp_path / "report")]) == 0
    assert "have actions alone" in refusal(*scored, "observe.channels=[states]")


def test_a_folder_in_use_and_no_episodes_are_refused(walks, tmp_path):
    with pytest.raises(UserError, match="exists already"):
        gr_runner.write_dataset(walks.folder, [line(DOOR)])
    with pytest.raises(UserError, match="no episodes"):
        gr_runner.write_dataset(tmp_path, [])
