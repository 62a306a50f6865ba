"""The oracle as a ceiling, what recognizers were given, the steps in views, and the measures of a problem."""

import json

import numpy as np
import pandas as pd
import pytest
from made_up_runs import MadeUpBenchmark, board_row, figure, made_up, reported, right, rows

from gr_runner.cli.main import main
from gr_runner.plotting.charts import ChartFiles
from gr_runner.report.analysis.findings import Findings, ReportOptions
from gr_runner.report.loading.collecting import collect
from gr_runner.report.rendering.charts import Charts
from gr_runner.report.rendering.names import Names
from gr_runner.report.writing import write_report
from gr_runner.storage.results import ORACLE_TARGET
from gr_runner.tools import stats

SHARE = "recognition/share_of_ceiling"
DISTINCTIVENESS, DECEPTION = "problem/worst_case_distinctiveness", "problem/last_deceptive_point"
SEEDS = {0: 0.0, 1: 0.02, 2: -0.02}


@pytest.fixture(autouse=True)
def undrawn(monkeypatch):
    monkeypatch.setattr("gr_runner.report.writing.render", lambda chart: ChartFiles(b"", b"", [b""] * 40))


@pytest.fixture
def runs(tmp_path):
    return tmp_path / "runs"


def scored(runs, name, accuracy, typed=None, seeds=SEEDS, **summary):
    unstated = {"recognizer._target_": ORACLE_TARGET if name == "oracle" else name}
    for seed in seeds:
        own = {"recognizer.name": name, "seed": seed, **(typed or {})}
        made_up(runs, accuracy + SEEDS[seed], own, unstated, **summary)


def report_of(runs, **options):
    return write_report([runs], runs.with_name("out"), ReportOptions(**options)), runs.with_name("out")


def charts_of(runs, **options):
    found = Findings(*collect([runs], False), ReportOptions(**options))
    return Charts(found, Names(found.groups, {})).by_name()


def test_the_oracle_is_a_ceiling_and_no_contestant(runs):
    for name, accuracy in {"good": 0.78, "oracle": 0.8, "poor": 0.56}.items():
        scored(runs, name, accuracy)
    report, out = report_of(runs)
    assert report.headlines["best/recognition/accuracy/partial/mean"] == pytest.approx(0.78)
    assert report.headlines["lead/recognition/accuracy/partial/mean"] == pytest.approx(0.22)
    ranking = rows(out / "ranking.csv")
    assert [row["recognizer.name"] for row in ranking] == ["good", "poor"]
    assert [row["share_of_ceiling"] for row in ranking] == pytest.approx([0.28 / 0.3, 0.06 / 0.3])
    assert [row["mean"] for row in rows(out / "results.csv", metric=SHARE)] == pytest.approx([0.28 / 0.3, 0.2])
    assert {row["group"] for row in rows(out / "results.csv", is_ceiling="True")} == {"recognizer=oracle"}
    assert "oracle" not in (out / "recognizer_differences.csv").read_text()
    assert "The problem is hard, and good is near the ceiling: the oracle's accuracy is 0.80 where" in report.text
    for name in ("results", "recognition", "recognition_details"):
        last = [line for line in (out / f"{name}.tex").read_text().splitlines() if " & " in line][-1]
        assert last.startswith("Oracle (ceiling)") and "textbf" not in last
    charts = charts_of(runs)
    assert [series.label for series, _ in charts["lead"].panels[0].rows if series.dashes] == ["oracle (ceiling)"]
    assert any(series.label == "oracle (ceiling)" and series.dashes for series in charts["accuracy"].legend)


@pytest.mark.parametrize(
    ("oracle", "method", "sentence"),
    [
        (0.96, 0.6, "The problem is easy, and mine is weak"),
        (0.7, 0.54, "The problem is hard, and mine is weak"),
        (0.5, 0.54, "The problem is too hard to judge a method"),
    ],
)
def test_one_method_beside_the_oracle_has_no_rival(runs, oracle, method, sentence):
    scored(runs, "oracle", oracle)
    scored(runs, "mine", method)
    report, out = report_of(runs)
    assert sentence in report.text and sentence in (out / "report.html").read_text().partition("</section>")[0]
    assert report.headlines["best/recognition/accuracy/partial/mean"] == pytest.approx(method)
    assert not any(name.startswith("lead/") for name in report.headlines)
    assert "<b>" not in (out / "report.html").read_text() and not (out / "ranking.csv").exists()
    assert bool(rows(out / "results.csv", metric=SHARE)) == (oracle > 0.5)


@pytest.mark.parametrize("jitters", [[0], [0, 0.1]])
def test_the_oracle_alone_is_named_and_not_ranked(runs, jitters):
    for jitter in jitters:
        scored(runs, "oracle", 0.7 - jitter, {"noise.jitter": jitter})
    report, out = report_of(runs)
    assert report.verdict.startswith("Only the oracle was run") and "The problem is hard: " in report.text
    assert "oracle (ceiling)" in report.text and "<b>" not in (out / "report.html").read_text()
    assert not any(name.startswith(("best/", "lead/")) for name in report.headlines)


def test_a_share_is_over_the_runs_that_the_oracle_shares(runs):
    scored(runs, "oracle", 0.9, seeds=[0])
    scored(runs, "oracle", 0.6, {"assume.sensor_noise": 1}, seeds=[1])
    scored(runs, "oracle", 0.6, seeds=[2], dataset_digest="other episodes")
    scored(runs, "mine", 0.7)
    unscored = made_up(runs, 0.5, {"recognizer.name": "none"}) / "summary.json"
    unscored.write_text(json.dumps(json.loads(unscored.read_text()) | {"metrics": {"rollout/success_rate": 1}}))
    report, out = report_of(runs)
    (row,) = rows(out / "results.csv", metric=SHARE)
    assert (row["n"], row["mean"]) == (1, pytest.approx(0.5)) and 0.2 < row["mean_low"] < 0.5 < row["mean_high"] < 0.8
    assert "over 1 run in 1 setting that the oracle has" in report.text


def test_the_threshold_of_commitment_does_not_part_a_method_from_the_oracle(runs):
    scored(runs, "oracle", 0.8, {"observe.commit_at": 0.9})
    scored(runs, "mine", 0.65, {"observe.commit_at": 0.7})
    _, out = report_of(runs)
    assert [row["mean"] for row in rows(out / "results.csv", metric=SHARE)] == pytest.approx([0.5])


def test_no_mean_mixes_the_oracle_with_a_method(runs, capsys):
    for jitter in (0, 0.1):
        scored(runs, "oracle", 0.9, {"noise.jitter": jitter})
        for beta in (1, 2):
            scored(runs, "mine", 0.5 + beta / 10 - jitter, {"noise.jitter": jitter, "recognizer.beta": beta})
    _, out = report_of(runs, pool=["recognizer.beta"], compare="noise.jitter")
    assert [row["mean"] for row in rows(out / "ranking.csv")] == pytest.approx([0.65, 0.55])
    assert [row["share_of_ceiling"] for row in rows(out / "ranking.csv")] == pytest.approx([0.15 / 0.4, 0.05 / 0.4])
    assert [row["mean"] for row in rows(out / "levels.csv")] == pytest.approx([0.65, 0.55, 0.9, 0.9])
    assert main(["report", str(runs), "--out", str(out), "--pool", "recognizer"]) == 1
    assert "cannot be averaged with methods" in capsys.readouterr().err


@pytest.mark.parametrize(("units", "ceiling"), [(5, 0.7), (10, 0.4), (30, 0.35)])
def test_the_interval_of_a_share_covers_the_truth(units, ceiling):
    rng, chance, share, covered = np.random.default_rng(units), 0.25, 0.6, []
    for _ in range(300):
        oracle = ceiling + rng.normal(0, 0.1, (units, 1))
        method = chance + share * (ceiling - chance) + 0.8 * (oracle - ceiling) + rng.normal(0, 0.04, (units, 1))
        sides = [(x.mean(), [stats.Sample(x, range(units), np.full(units, 1 / units))]) for x in (method, oracle)]
        _, low, high = stats.share_of_ceiling(*sides, chance)
        covered += [] if np.isnan(low) else [low <= share <= high]
    assert len(covered) > 250 and np.mean(covered) >= 0.94


@pytest.mark.parametrize(
    ("theirs", "is_unequal"), [(["states"], True), (["states", "actions", "simulator"], False), (None, False)]
)
def test_what_each_recognizer_was_given_stands_beside_its_name(runs, theirs, is_unequal):
    scored(runs, "ours", 0.8, recognizer_reads=["actions", "states"])
    scored(runs, "theirs", 0.6, recognizer_reads=theirs)
    report, out = report_of(runs)
    page = (out / "report.html").read_text()
    sentence = "ours was given the actions, which theirs was not"
    assert (sentence in page.partition("</section>")[0]) == (sentence in report.text) == is_unequal
    assert "ours<small>states, actions</small>" in page and "actions (what the actor did" in page
    assert "ours & states, actions &" in (out / "ranking.tex").read_text()
    assert rows(out / "ranking.csv")[0]["given"] == "states, actions"


def test_the_steps_of_a_fraction_stand_beside_it(runs):
    for world, steps, single in (("near", 1.1, 0.9), ("far", 4, 0)):
        counts = {"steps_seen/prefix/50": steps, "single_step/prefix/50": single, "steps_seen/prefix/100": 12}
        made_up(runs, 0.6, {"env.name": world}, metrics={f"recognition/{name}": counts[name] for name in counts})
    page = ((out := reported(runs)) / "report.html").read_text()
    assert "prefix 50% (1.1-4.0 steps)" in page and "prefix 100% (12 steps)" in page
    assert "Most views are a single step at prefix 50% (90% of its views in some settings)." in page
    assert [row["steps_seen"] for row in rows(out / "recognition.csv", fraction=0.5)] == [4, 1.1]
    assert charts_of(runs)["accuracy"].panels[0].x_notes == [(0.5, "1.1-4.0"), (1, "12")]


def with_wrong_views_of_five_steps(path):
    queries = pd.read_parquet(path)
    by_steps = queries.drop_duplicates("episode").assign(mode="steps", fraction=np.nan, step_limit=5, credit=0.0)
    pd.concat([queries, by_steps]).astype({"step_limit": "Int64"}).to_parquet(path)


def test_views_by_steps_change_no_other_figure(runs, tmp_path):
    made_up(tmp_path / "plain", (0.6, 0.9), files={})
    metrics = {"recognition/accuracy/steps/5": 0}
    folder = made_up(runs, (0.6, 0.9), {"observe.steps": [5]}, metrics=metrics, files={})
    with_wrong_views_of_five_steps(folder / "recognition/queries.parquet")
    plain, out = reported(tmp_path / "plain"), reported(runs)
    for name, column, wanted in (
        ("recognition.csv", "accuracy", {"mode": "all"}),
        ("recognition.csv", "accuracy", {"mode": "partial"}),
        ("recognition_details.csv", "mean", {"metric": "recognition/calibration_error"}),
    ):
        np.testing.assert_equal(*(figure(rows(each / name, **wanted)[0], column) for each in (plain, out)))
    (row,) = rows(out / "recognition.csv", mode="steps", step_limit=5)
    assert row["accuracy"] == 0 and 0 < row["accuracy_high"] < 0.1 and np.isnan(row["fraction"])
    assert charts_of(runs)["accuracy_by_steps"].panels[0].curves[0].points[0][:2] == (5, 0)
    assert "accuracy_by_steps" not in charts_of(tmp_path / "plain")
    assert "5 steps \\\\" in (reported(runs, "--view", "steps/5") / "recognition.tex").read_text().replace(" & n", "")


def test_earliness_pools_the_episodes_that_commit(runs):
    curves = [[(1, 0.2, 0.6), (1, 0.5, 1), (0.2, 0.9, 1)], [(0.5, 0.5, 0.9), (0, None, None), (0, None, None)]]
    for seed, curve in enumerate(curves):
        points = [dict(zip(("rate", "share_seen", "accuracy"), point, strict=True)) for point in curve]
        path = made_up(runs, 0.5, {"seed": seed}) / "recognition/results.json"
        path.write_text(json.dumps({"format_version": 2, "commit_curve": points}))
    ((_, points),) = charts_of(runs)["earliness"].panels[0].curves
    np.testing.assert_allclose([point[:2] for point in points], [(0.3, 0.7), (0.5, 1)])


def test_a_sweep_over_layouts_shows_their_measures_and_marks_them_only_on_request(runs):
    for world, cost in (("open", 7), ("walled", 2)):
        path = made_up(runs, 0.5, {"env.name": world}) / "summary.json"
        metrics = {"rollout/success_rate": 1, DISTINCTIVENESS: cost, DECEPTION: cost / 10}
        path.write_text(json.dumps(json.loads(path.read_text()) | {"metrics": metrics}))
    report, out = report_of(runs)
    assert "worst-case distinctiveness" in report.text and "last deceptive point" in report.text
    assert "worst-case" in (out / "ranking.tex").read_text() and "textbf" not in (out / "results.tex").read_text()
    report, out = report_of(runs, metrics=[DISTINCTIVENESS])
    assert report.verdict.startswith("walled has the lowest worst-case distinctiveness")
    assert r"walled & \textbf{2.00}" in (out / "results.tex").read_text()


def oracle_job(made, part, credit, **entry):
    made.job(part, "oracle", credit, recognizer_reads=["states"], **entry)
    path = made.jobs[-1].directory / "record.json"
    record = json.loads(path.read_text())
    record["config"]["recognizer"] = {"name": "oracle", "_target_": ORACLE_TARGET}
    path.write_text(json.dumps(record))


def test_a_scoreboard_has_the_ceiling_and_what_was_given(tmp_path):
    made = MadeUpBenchmark(tmp_path)
    for part in "ab":
        oracle_job(made, part, right(90, 100))
        made.job(part, "ours", right(70, 100), recognizer_reads=["states", "simulator"])
        with_wrong_views_of_five_steps(made.jobs[-1].directory / "recognition/queries.parquet")
        made.job(part, "rival", right(55, 100), recognizer_reads=["states"])
    board = made.board()
    text, share = " ".join(board.text.split()), board_row(board, "all", "ours", "share_of_ceiling")
    assert "ours leads." in text and "runner-up, rival" in text and "The problem is easy, and ours seems" in text
    assert "ours was given the simulator, which rival was not" in text
    assert share["value"] == pytest.approx(0.5) and 0.3 < share["low"] < 0.5 < share["high"] < 0.7
    assert board.metrics["all/best/accuracy/mean"] == pytest.approx(0.7)
    assert board_row(board, "all", "oracle")[["source", "given"]].tolist() == ["ceiling", "states, true actor"]
    markdown = (tmp_path / "scoreboard.md").read_text()
    assert "| oracle (ceiling) | states, true actor | 0.900" in markdown and "**0.900" not in markdown


@pytest.mark.parametrize("has_method", [True, False])
def test_a_scoreboard_never_lets_the_oracle_lead(tmp_path, has_method):
    made = MadeUpBenchmark(tmp_path)
    for part in "ab":
        oracle_job(made, part, right(9))
    for part in "ab" * has_method:
        made.job(part, "ours", right(7 if part == "a" else 2), **({"dataset_digest": "other"} if part == "b" else {}))
    board = made.board()
    text = " ".join(board.text.split())
    assert [name for name in board.metrics if name.endswith("mean")] == ["all/best/accuracy/mean"] * has_method
    if has_method:
        assert "ours is the only ranked" in text and "gets 0.500" in text and "over the oracle's 1 part." in text
        assert board_row(board, "all", "ours", "share_of_ceiling") is None
    else:
        assert "only the oracle was run" in text and "**" not in (tmp_path / "scoreboard.md").read_text()
