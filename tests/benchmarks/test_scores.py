"""The numbers of a scoreboard: weights, means over parts, intervals, and agreement with the runs' own metrics."""

import csv

import numpy as np
import pandas as pd
import pytest
from made_up_runs import MadeUpBenchmark, right
from made_up_runs import board_row as row
from scipy import stats
from support import plan
from walks import PLACES, stored, walks

from gr_runner.benchmarks.record import Published
from gr_runner.benchmarks.scoreboard.loading import UNIT_COLUMNS
from gr_runner.benchmarks.scoreboard.scores import Scores
from gr_runner.benchmarks.scoreboard.values import MOMENTS, auroc_values
from gr_runner.evaluation.evaluation import Evaluation
from gr_runner.evaluation.files import write_results
from gr_runner.evaluation.outside.base import answer_from_outside
from gr_runner.evaluation.outside.people import PeopleComparison
from gr_runner.evaluation.outside.questions import question_ids
from gr_runner.evaluation.scoring import answer_problems

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
VIEWS = ["observe.modes=[prefix]", "observe.fractions=[0.3,0.6,1]"]


@pytest.fixture
def made(tmp_path):
    return MadeUpBenchmark(tmp_path / "out")


def scored(made, part, *overrides):
    """Adds a job that is really scored, and returns its metrics."""
    checked = plan(*overrides)
    if checked.outside_method:
        answers = answer_from_outside(checked.outside_method, checked.recognition, checked.problems, made.folder)
    else:
        answers = answer_problems(checked.recognition, checked.problems)
    evaluation, columns = Evaluation(answers), {}
    metrics = evaluation.metrics()
    if checked.judgements:
        people = PeopleComparison(evaluation, checked.judgements.of(checked.problems))
        metrics, columns = metrics | people.metrics, people.columns
    write_results(evaluation, metrics, part, made.add(part, "mine", metrics=metrics), **columns)
    return {name.removeprefix("recognition/").removesuffix("/all"): value for name, value in metrics.items()}


def random_answers(path, ids, goals, seed):
    """Returns (ids, goals) probabilities."""
    scores = np.random.default_rng(seed).dirichlet(np.ones(len(goals)), len(ids))
    rows = [
        (id_, goal, score) for id_, own in zip(ids, scores, strict=True) for goal, score in zip(goals, own, strict=True)
    ]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("id", "goal", "score"), *rows])
    return scores


@pytest.mark.parametrize("is_outside", [False, True])
def test_a_part_of_one_job_has_the_runs_own_metrics(made, tmp_path, is_outside):
    data = [stored(tmp_path / "walks", walks([7, 6, 5], subjects=6)), *VIEWS, "assume.goals=[[10,0],[0,10]]"]
    method = ["recognizer=cost_difference"]
    ids = question_ids(plan(*method, *data).problems[0])
    if is_outside:  # Some queries get no answer.
        random_answers(tmp_path / "answers.csv", ids[5:], ["door", "desk"], 0)
        method = ["recognizer=answers", f"recognizer.path={tmp_path / 'answers.csv'}"]
    random_answers(tmp_path / "people.csv", ids[::2], ["door", "desk"], 1)
    own = scored(made, "a", *method, *data, f"data.judgements={tmp_path / 'people.csv'}")
    metrics = ["accuracy", "accuracy/partial", "hit_rate", "spread", "near_hit_rate", "near_spread"]
    metrics += ["calibration_error", "open_set_auroc", "human_correlation"]
    board = made.board(metrics=metrics)
    assert {name: row(board, "a", "mine", name).value for name in metrics} == pytest.approx(
        {n: own[n] for n in metrics}
    )
    accuracy = row(board, "all", "mine")
    assert [accuracy.low, accuracy.high, accuracy.queries] == pytest.approx(
        [own["accuracy_low"], own["accuracy_high"], 39]
    )
    assert row(board, "a", "mine", "failures").value == 5 * is_outside
    assert (row(board, "a", "mine", "seconds") is None) == is_outside


def test_the_correlation_is_one_r_over_all_parts_with_a_jackknife_interval(made, tmp_path):
    points = []
    for seed, part in enumerate("ab"):
        data = [stored(tmp_path / part, walks([2 + seed] * 3, seed)), *VIEWS]
        ids = question_ids(plan(*data, "recognizer=nearest_goal").problems[0])
        files = [tmp_path / f"{part}{side}.csv" for side in range(2)]
        pair = [random_answers(file, ids, PLACES, 2 * seed + side) for side, file in enumerate(files)]
        points += list(np.reshape(pair, (2, -1, 9)).transpose(1, 0, 2))  # An episode has three views of three goals.
        scored(made, part, *data, "recognizer=answers", f"recognizer.path={files[0]}", f"data.judgements={files[1]}")
    found = row(made.board(metrics=["human_correlation"]), "all", "mine", "human_correlation")
    without_each = [np.corrcoef(np.hstack(points[:at] + points[at + 1 :]))[0, 1] for at in range(15)]
    assert found.value == pytest.approx(np.corrcoef(np.hstack(points))[0, 1])
    assert found.high - found.value == pytest.approx(stats.t.ppf(0.975, 14) * np.sqrt(14 * np.var(without_each)))


def test_parts_conditions_and_levels_weigh_the_same(made):
    made.job("a", "mine", [1, 0, 0, 0], {"name": ["10/p", "30/q", "30/r", "30/s"]}, condition="x")
    made.job("a", "mine", [1], {"name": ["10/t"]}, condition="y")
    made.job("tune", "mine", [0.5, 0, np.nan], {"name": ["10/u", "10/v", "30/w"]})
    board = made.board(level="level of observation")
    assert [row(board, part, "mine").value for part in ("a", "test", "tuning", "all")] == [0.75, 0.75, 0.25, 0.5]
    assert [row(board, part, "mine").role for part in ("a", "test", "tuning", "all")] == ["test", "test", "tuning", ""]
    assert [row(board, "tune", "mine", name).value for name in ("hit_rate", "spread")] == [0.5, 1.5]
    assert (row(board, "all", "mine").queries, row(board, "all", "mine", "seconds").value) == (7, pytest.approx(9))
    markdown = board.files[1].read_text()
    assert "| 10 | 0.625 " in markdown and "| 30 | 0.000 " in markdown
    assert row(made.board(level="level", whole_is_test=True), "all", "mine").value == 0.75


def test_the_calibration_error_of_a_mean_is_that_of_its_weighted_queries_together(made):
    made.job("a", "mine", right(10))
    made.job("b", "mine", right(10, 20))
    board = made.board()
    errors = [row(board, part, "mine", "calibration_error").value for part in ("a", "b", "all")]
    assert errors == pytest.approx([1 - 0.8, 0.8 - 0.5, 0.8 - (1 + 0.5) / 2])


def test_further_seeds_add_no_weight_time_or_queries(made):
    for seed in (1, 2):
        made.job("a", "mine", right(9), {"failure": [None] * 9 + ["timeout"]}, condition="x", seed=seed)
    made.job("a", "mine", right(1), condition="y", seed=1)
    made.job("b", "mine", right(3), seed=1)
    board = made.board()
    totals = [row(board, "all", "mine", metric).value for metric in ("accuracy", "seconds", "failures")]
    assert totals == pytest.approx([0.4, 9, 1]) and row(board, "all", "mine").queries == 30


def test_published_means_follow_from_the_parts_unless_the_data_lack_some(made):
    figures = {"a": 0.1, "b": 0.2, "tune": 0.9}
    for part in figures:
        made.job(part, "mine", right(5))
    published = [Published("Theirs", "", {part: {"accuracy": figure} for part, figure in figures.items()})]
    for changed in ([], ["a"]):
        board = made.board(published=published, changed_parts=changed)
        means = [row(board, mean, "Theirs").value for mean in ("all", "test", "tuning")]
        assert means == pytest.approx([0.4, 0.15, 0.9])
    board = made.board(published=published, changed_parts=["absent"])
    assert row(board, "all", "Theirs") is None and row(board, "a", "Theirs").value == 0.1


def test_a_mean_never_leaves_out_a_job(made):
    for part, condition in (("a", "x"), ("a", "y"), ("b", "")):
        made.job(part, "whole", right(5), condition=condition)
    for name in ("fails", "misfits"):
        made.job("a", name, right(10), condition="x")
        made.job("b", name, right(10))
    made.add("a", "fails", "y", status="failed", error="No memory.")
    board = made.board()
    assert [row(board, part, name) for part in ("a", "all") for name in ("fails", "misfits")] == [None] * 4
    assert row(board, "b", "fails").value == pytest.approx(1)
    assert list(row(board, "all", "fails", "failed_jobs")[["value", "note"]]) == [1, "Failed: No memory."]
    assert board.metrics["all/best/accuracy/mean"] == pytest.approx(0.5) and len(board.metrics) == 3


def test_parts_that_make_up_no_whole_are_the_selected_ones(made):
    made.job("a", "mine", right(2))
    made.job("b", "mine", right(6))
    values = {"a": {"accuracy": 0.1}, "b": {"accuracy": 0.2}, "all": {"accuracy": 0.9}}
    board = made.board(not_run=["c"], published=[Published("Theirs", "A paper", values)])
    assert row(board, "all", "mine") is None and row(board, "test", "mine") is None
    assert [row(board, "selected", name).value for name in ("mine", "Theirs")] == pytest.approx([0.4, 0.15])
    assert "follows from" in row(board, "selected", "Theirs").note and row(board, "all", "Theirs").note == "A paper."
    assert row(made.board(not_run=["tune"]), "selected", "mine") is None


def test_intervals_are_students_over_scenes_and_leads_are_paired(made):
    ours, theirs = np.array([21, 34, 48, 67, 75]), np.array([19, 29, 47, 60, 72])
    for scene, counts in enumerate(zip(ours, theirs, strict=True)):
        for name, count in zip(("ours", "theirs"), counts, strict=True):
            made.job(f"s{scene}", name, right(count, 100), unit=f"s{scene}")
    board = made.board(unit="scene")
    assert list(row(board, "all", "ours")[["low", "high"]]) == pytest.approx(
        stats.ttest_1samp(ours / 100, 0).confidence_interval()
    )
    lead = [board.metrics[f"all/lead/accuracy/{end}"] for end in ("low", "high")]
    assert lead == pytest.approx(stats.ttest_rel(ours / 100, theirs / 100).confidence_interval())
    assert "only for this one scene" in row(board, "s0", "ours").note and row(board, "s0", "ours").high < 0.6


def test_a_part_of_one_task_gets_the_variance_between_the_tasks_of_the_others(made):
    counts = np.array([41, 44, 48, 52, 57])
    made.job("a", "mine", np.concatenate([right(count, 100) for count in counts]), {"task": np.repeat([*"pqrst"], 100)})
    made.job("kitchen", "mine", right(90, 100), {"task": "only"})
    found, variance = row(made.board(), "all", "mine"), np.var(counts / 100, ddof=1)
    assert found.high - found.value == pytest.approx(stats.t.ppf(0.975, 4) * np.sqrt(variance / 5 + variance) / 2)


def test_a_task_or_a_person_is_one_unit_wherever_it_appears(made):
    made.job("one task", "mine", right(5), {"task": "t"})
    made.job("a", "mine", right(5), {"subject": "Ann"})
    made.job("b", "mine", right(5), {"subject": "Ann"})
    assert np.isnan(row(made.board(), "one task", "mine").low)
    del made.entries[0], made.jobs[0]
    assert "only for this one" in row(made.board(), "all", "mine").note


def test_seeds_that_disagree_widen_the_interval(made):
    for name, counts in (("steady", [50, 50, 50]), ("erratic", [20, 50, 80])):
        for seed, count in enumerate(counts):
            made.job("a", name, np.random.default_rng(seed).permutation(right(count, 100)), seed=seed)
    steady, erratic = (row(board, "a", name) for board in [made.board()] for name in ("steady", "erratic"))
    assert (erratic.value, erratic.queries) == (pytest.approx(0.5), 100) and erratic.high > 0.9 > 0.65 > steady.high


@pytest.mark.parametrize(
    ("metric", "parts", "units", "truth"),
    [
        ("accuracy", 3, 5, 0.6),
        ("accuracy", 10, 1, 0.6),
        ("open_set_auroc", 1, 12, 0.760),
        ("human_correlation", 16, 1, 0.707),
    ],
)
def test_intervals_cover_the_truth(metric, parts, units, truth):
    """Queries of one unit resemble each other, so an interval over queries would cover far less often."""
    rng, trials, covered = np.random.default_rng(0), 60, 0
    for _ in range(trials):
        tables = {}
        for part in range(parts):
            unit = np.repeat(np.arange(units), 20)
            columns = dict.fromkeys([*UNIT_COLUMNS, "episode"], part * units + unit)
            columns |= {"condition": 0, "seed": 0, "repeats": 1, "level": 0, "failures": False}
            x, noise = (rng.normal(size=units)[unit] * 0.6 + rng.normal(size=len(unit)) * 0.8 for _ in range(2))
            if metric == "accuracy":
                columns["accuracy"] = (x < stats.norm.ppf(truth)) * 1.0
            elif metric == "open_set_auroc":
                columns["is_outside"] = unit % 2 == 1
                columns[metric] = auroc_values(pd.DataFrame(columns), pd.Series(x + unit % 2))
            else:
                columns |= zip(MOMENTS, (1.0, x, y := x + noise, x * x, y * y, x * y), strict=True)
            tables["mine", str(part)] = pd.DataFrame(columns)
        score = Scores(tables).score("mine", tuple(part for _, part in tables), metric)
        covered += score.low < truth < score.high
    assert covered / trials > 0.88


@pytest.mark.slow
@pytest.mark.parametrize(("units", "seeds"), [([1, 7, 4, 7], 1), ([5, 5, 5], 2), ([1] * 8, 2)])
def test_paired_leads_cover_the_truth(units, seeds):
    """Two recognizers find the same units hard, and each also has luck of its own with each unit and seed."""
    rng, trials, covered = np.random.default_rng(0), 100, 0
    for _ in range(trials):
        tables = {}
        for part, count in enumerate(units):
            seed, unit = np.divmod(np.arange(seeds * count), count)
            columns = dict.fromkeys([*UNIT_COLUMNS, "episode"], 100 * part + unit)
            columns |= {"condition": 0, "seed": 10_000 + seed, "repeats": seeds, "level": 0}
            ease = rng.normal(0.5, 0.1, count)
            for name, skill in (("ours", 0.1), ("theirs", 0)):
                luck = rng.normal(0, 0.03, count)[unit] + rng.normal(0, 0.02 * (seeds > 1), seeds)[seed]
                tables[name, str(part)] = pd.DataFrame(columns | {"accuracy": ease[unit] + skill + luck})
        lead = Scores(tables).lead("ours", "theirs", tuple(map(str, range(len(units)))), "accuracy")
        covered += lead.low < 0.1 < lead.high
    assert covered / trials >= 0.9


def test_a_score_has_no_interval_if_only_a_part_of_one_task_varies(made):
    made.job("a", "mine", right(10), {"task": np.repeat([*"pq"], 5)})
    made.job("kitchen", "mine", [1, 1, 1, 0.5], {"task": "only"})
    found = row(made.board(), "all", "mine", "spread")
    assert found.value == pytest.approx(1.125) and np.isnan(found.low)
