"""The commands on an event log whose names are awkward in files, metrics, figures and spreadsheets."""

import csv
import shutil

import numpy as np
import pytest
from support import REPOSITORY, plan, queries_of, refusal, summary
from track_tables import PLAIN as WALKS
from track_tables import as_csv, as_xes, saved

import gr_runner
from gr_runner.cli.main import main
from gr_runner.plotting.events import _rows
from gr_runner.plotting.fonts import legible_names
from gr_runner.report.loading.episodes import StoredEpisodes
from gr_runner.storage.layout import RunFolder
from gr_runner.storage.trust.gate import Gate
from gr_runner.types import goal_slug

GOALS = ["a", "A", "=1/2", "=1 2", "$x$ <b>_%&", "(on a b), " * 40 + "(clear a)"]
ACTIONS = ["=1+1", "NA", "007", "pour, slowly", "$y$", "stir"]
LEARN = ["recognizer=action_counts", "data.folds=2"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    rng, rows, traces = np.random.default_rng(0), [("case", "goal", "t", "action")], []
    for case in range(24):
        events = [(str(t), ACTIONS[(case + rng.integers(3)) % 6]) for t in range(8)]
        rows += [(f"c{case}", GOALS[case % 6], *event) for event in events]
        own = {"concept:name": f"c{case}", "goal": GOALS[case % 6]}
        traces.append((own, [{"t": t, "concept:name": action} for t, action in events]))
    folder = tmp_path_factory.mktemp("logs")
    return saved(folder, as_csv(rows), "log.csv"), saved(folder, as_xes(traces), "log.xes")


@pytest.fixture(scope="module")
def scored(run, files):
    return run(f"data.path={files[0]}", *LEARN, "video.episodes=1")


def test_a_table_and_xes_give_the_same_dataset_and_scores(run, files, scored):
    other = run(f"data.path={files[1]}", *LEARN)
    assert other.dataset_digest == scored.dataset_digest and queries_of(other).equals(queries_of(scored))


def test_a_run_has_only_figures_and_metrics_that_mean_something(scored):
    figures = {path.stem for path in scored.directory.glob("figures/*")}
    assert figures == {"accuracy", "belief", "calibration", "commit", "confusion"}
    assert not list(scored.directory.glob("videos/*"))
    assert all("data.path: " in warning for warning in summary(scored.directory)["warnings"])
    assert not [name for name in scored.metrics if "nearest_goal" in name or "path_distance" in name]
    assert [scored.metrics[f"goal/{goal_slug(goal)}/episodes"] for goal in GOALS] == [4] * 6
    assert len(set(map(goal_slug, GOALS))) == 6 and max(map(len, map(goal_slug, GOALS))) < 70


def test_goals_that_differ_in_letter_case_can_be_chosen_and_weighted(root, files):
    chosen = plan(
        f"output_root={root}", f"data.path={files[0]}", *LEARN, "assume.goals=[A,a]", "+assume.prior={A:3,a:1}"
    )
    candidates = chosen.recognition.setup.candidates
    assert candidates.goals == ["A", "a"] and candidates.prior.tolist() == [0.75, 0.25]


def test_an_export_has_names_and_reads_back_as_the_same_log(root, scored, tmp_path):
    for kind in ("csv", "npz"):
        assert main(["export", str(scored.directory), "--format", kind, "--out", str(tmp_path / kind)]) == 0
    assert plan(f"output_root={root}", f"data.path={tmp_path / 'csv'}").stored.digest == scored.dataset_digest
    for name in ("events", "steps", "episodes"):
        cells = {cell for row in csv.reader((tmp_path / f"csv/{name}.csv").read_text().splitlines()) for cell in row}
        assert {"'=1+1", "'=1/2"} & cells and not any(cell.startswith("=") for cell in cells)
    arrays, dataset = np.load(tmp_path / "npz/dataset.npz"), gr_runner.load_dataset(scored.directory)
    assert tuple(arrays["3/action"]) == dataset.trajectory(3).action_names and list(arrays["goal"][:6]) == GOALS


def test_with_noise_the_picture_and_the_export_have_the_events_that_the_recognizer_saw(run, files, tmp_path):
    noisy = run(f"data.path={files[0]}", *LEARN, "observe.missing=0.3", "observe.spurious=0.5")
    view = gr_runner.load_dataset(noisy.directory).observations("subset", 0.7)[5]
    observed = StoredEpisodes(RunFolder(noisy.directory), Gate()).observed(5, ("subset", 0.7))
    assert tuple(observed.events.action_names[step] for step in observed.view.steps) == view.action_names
    assert main(["export", str(noisy.directory), "--format", "csv", "--out", str(tmp_path)]) == 0
    events = csv.DictReader((tmp_path / "events.csv").read_text().splitlines())
    assert tuple(row["action"].lstrip("'") for row in events if row["case"] == "c5") == observed.events.action_names


def test_show_report_and_reproduce(scored, tmp_path, capsys):
    copy = str(shutil.copytree(scored.directory, tmp_path / "copy"))
    assert main(["show", copy, "--episode", "c5", "--view", "prefix/50"]) == 0
    assert main(["report", copy, "--out", str(tmp_path / "report")]) == 0
    page = (tmp_path / "report/report.html").read_text()
    assert "cannot be drawn" not in page and "gr-runner show" in page and "<b>_%" not in page
    assert main(["reproduce", copy]) == 0 and "Identical" in capsys.readouterr().out


def test_a_long_episode_is_listed_in_few_rows_that_cover_it():
    for count, last in ((3, 0), (30, 0), (500, 10), (500, 250), (500, 499)):
        rows = _rows(count, last)
        assert [step for row in rows for step in row] == list(range(count))
        assert len(rows) <= 31 and range(last, last + 1) in rows


def test_long_goals_are_numbered_and_lose_the_facts_that_all_have():
    goals = ["(clear a), (on a b), (on b c)", "(clear a), (on a c), (on b c)"]
    assert legible_names(goals, goals) == ["1: (on a b)", "2: (on a c)"]


def test_a_column_of_actions_leaves_tracks_as_they_are(root, tmp_path):
    goals = saved(tmp_path, "goal,x,y\nDoor,9,0\nCafé bar,0,9\n", "goals.csv")
    with_actions = WALKS.replace("\n", ",walk\n").replace("goal,walk", "goal,action")
    paths = saved(tmp_path, WALKS, "plain.csv"), saved(tmp_path, with_actions, "actions.csv")
    plans = [plan(f"output_root={root}", f"data.path={path}", f"data.goals={goals}") for path in paths]
    assert plans[0].stored.digest == plans[1].stored.digest
    assert plan(f"output_root={root}", f"data.path={paths[1]}", "data.columns.action=action").stored.vocabulary


def test_what_does_not_go_with_a_log_is_refused(root, files):
    given, goals = [f"output_root={root}", f"data.path={files[0]}"], REPOSITORY / "examples/tracks/goals.csv"
    assert "leave out data.goals" in refusal(*given, f"data.goals={goals}")
    assert "Use observe.missing" in refusal(*given, "observe.sensor_noise=0.1")
    assert "Leave out env" in refusal(*given, "env=map")
    assert "data.train repeats 24 of the 24" in refusal(*given, f"data.train={files[1]}", LEARN[0])
