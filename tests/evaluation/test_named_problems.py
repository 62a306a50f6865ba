"""Episodes that name their problem, so that each problem learns from its own episodes alone."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from support import plan, queries_of, refusal

import gr_runner
from gr_runner.cli.main import main
from gr_runner.errors import UserError
from gr_runner.evaluation.evaluation import Evaluation
from gr_runner.evaluation.scoring import answer_problems

NAMED, COUNTS = "data.columns.problem=site", "recognizer=action_counts"
WHOLE = ["observe.modes=[prefix]", "observe.fractions=[1]"]
MEANINGS = {"home": {"tea": "x", "coffee": "y"}, "work": {"tea": "y", "coffee": "x"}}


def cases(numbers, meanings=MEANINGS):
    """The sites reuse the names of cases, and an action means the opposite at the other site."""
    rows = [
        (site, f"{goal}{number}", goal, action)
        for site, actions in meanings.items()
        for goal, action in actions.items()
        for number in numbers
    ]
    return pd.DataFrame(rows * 2, columns=["site", "case", "goal", "action"])


def saved(folder, **tables):
    for key, table in tables.items():
        table.to_csv(folder / f"{key}.csv", index=False)
    return [f"data.{key}={folder / key}.csv" for key in tables]


def scores_of(*overrides):
    """For each episode's name, the scores of its views by goal."""
    checked = plan(*overrides)
    evaluation = Evaluation(answer_problems(checked.recognition, checked.problems))
    names = [evaluation.queries.observed[episode].name for episode in evaluation.queries.episodes]
    return pd.DataFrame(evaluation.scored.scores, names, evaluation.goals)


def test_each_problem_learns_from_its_own_episodes_and_an_unnamed_column_changes_nothing(tmp_path, run):
    data = saved(tmp_path, path=cases([0]), train=cases([1, 2]))
    queries = queries_of(run(*data, NAMED, COUNTS, *WHOLE)).to_dict("list")
    assert queries["name"] == ["home/coffee0", "home/tea0", "work/coffee0", "work/tea0"]
    assert queries["problem"] == ["home", "home", "work", "work"] and queries["credit"] == [1] * 4

    table = cases([0, 1]).assign(case=lambda rows: rows["site"] + rows["case"])
    headed = plan(*saved(tmp_path, path=table.rename(columns={"site": "problem"}))).stored
    assert headed.digest == plan(*saved(tmp_path, path=table.drop(columns="site"))).stored.digest
    assert headed.manifest["format_version"] == 3 and not headed.has_problems


def test_problems_score_as_they_do_in_separate_runs_with_their_own_candidates_and_priors(tmp_path):
    rng, goals = np.random.default_rng(0), {"a": ["tea", "coffee"], "b": ["soup", "tea", "cocoa"]}
    rows = [
        (site, f"c{number}", own[number % len(own)], f"do{rng.integers(6)}")
        for site, own in goals.items()
        for number in range(11)
        for _ in range(rng.integers(2, 6))
    ]
    table = pd.DataFrame(rows, columns=["site", "case", "goal", "action"])
    table = table.iloc[np.argsort(table["case"], kind="stable")]
    is_scored, settings = table["case"].isin(["c0", "c1", "c2"]), [COUNTS, *WHOLE, "assume.prior=training"]
    together = scores_of(*saved(tmp_path, path=table[is_scored], train=table[~is_scored]), NAMED, *settings)
    for site in goals:
        is_here = table["site"] == site
        alone = scores_of(
            *saved(tmp_path, path=table[is_here & is_scored], train=table[is_here & ~is_scored]), *settings
        )
        own = together.loc[f"{site}/" + alone.index].dropna(axis="columns")
        assert set(own) == set(goals[site])
        np.testing.assert_allclose(own[alone.columns], alone)


OTHER_GOALS = {"home": {"tea": "x", "coffee": "y"}, "work": {"soup": "x", "cocoa": "y"}}


@pytest.mark.parametrize("learning", ["train", "folds"])
def test_a_typed_prior_is_over_the_goals_of_all_problems(tmp_path, learning):
    scored, training = saved(tmp_path, path=cases([0, 1], OTHER_GOALS), train=cases([2], OTHER_GOALS))
    overrides = [scored, training if learning == "train" else "data.folds=2", NAMED, COUNTS]
    for prior in ("{tea:1,coffee:3,soup:4,cocoa:1}", "[1,3,4,1]"):  # The list is in alphabetical order.
        candidates = [each.setup.candidates for each in plan(*overrides, f"assume.prior={prior}").problems]
        weights = {goal: weight for each in candidates for goal, weight in zip(each.goals, each.prior, strict=True)}
        assert weights == pytest.approx({"tea": 0.25, "coffee": 0.75, "soup": 0.8, "cocoa": 0.2})
    assert "2 weights for 4 candidates" in refusal(*overrides, "assume.prior=[9,1]")


def test_assuming_the_goals_of_other_problems_does_not_widen_the_candidates_of_a_case(tmp_path):
    table = cases([0, 1], OTHER_GOALS)
    table["candidates"] = table["site"].map({site: "|".join(goals) for site, goals in OTHER_GOALS.items()})
    everything = "assume.goals=[tea,coffee,soup,cocoa]"
    scores = scores_of(*saved(tmp_path, path=table), NAMED, COUNTS, *WHOLE, "data.folds=2", everything)
    assert set(scores.loc["home/tea0"].dropna().index) == {"tea", "coffee"}


def test_one_problem_may_learn_from_what_another_scores_but_not_from_what_it_scores(tmp_path):
    rng = np.random.default_rng(0)
    rows = [(f"c{case}", f"goal{case % 2}", f"do{action}") for case in range(8) for action in rng.integers(9, size=6)]
    table = pd.DataFrame(rows, columns=["case", "goal", "action"])
    first, second = table[:24], table[24:]
    scored = pd.concat([first.assign(site="one"), second.assign(site="two")])
    training = pd.concat([second.assign(site="one"), first.assign(site="two")])
    assert len(plan(*saved(tmp_path, path=scored, train=training), NAMED, COUNTS).problems) == 2
    leaking = pd.concat([training, second[:6].assign(site="two")])
    message = refusal(*saved(tmp_path, path=scored, train=leaking), NAMED, COUNTS)
    assert "Problem 'two': data.train repeats 1 of the 4" in message and "case 'two/c4'" in message


def test_folds_are_drawn_within_each_problem(tmp_path):
    overrides = [*saved(tmp_path, path=cases(range(4))), NAMED, COUNTS, *WHOLE]
    problems = plan(*overrides, "data.folds=2").problems
    assert [(each.name, each.fold) for each in problems] == [("home", 0), ("home", 1), ("work", 0), ("work", 1)]
    assert all(len(each.setup.labelled.examples) == len(each.queries.observed) == 4 for each in problems)
    scores = scores_of(*overrides, "data.folds=2")
    assert all(best in name for name, best in scores.idxmax(axis="columns").items())
    assert "Problem 'home': data.folds=9, but the episodes form only 8 groups" in refusal(*overrides, "data.folds=9")


def test_tracks_name_their_problems_too_and_without_learning_they_form_one(tmp_path):
    (tmp_path / "goals.csv").write_text("goal,x,y\nnorth,0,9\nsouth,0,-9\n")
    rng, ends = np.random.default_rng(0), {"north": 1, "south": -1}

    def walks(number):
        rows = [
            (site, f"{goal}{number}", goal, rng.normal(), sign * step + rng.normal())
            for site in ("a", "b")
            for goal, sign in ends.items()
            for step in range(9)
        ]
        return pd.DataFrame(rows, columns=["site", "track", "goal", "x", "y"])

    scored, training = saved(tmp_path, path=walks(0), train=walks(1))
    overrides = [scored, f"data.goals={tmp_path / 'goals.csv'}", NAMED, "recognizer=nearest_goal"]
    assert [problem.name for problem in plan(*overrides).problems] == [None]
    own = plan(*overrides, training).problems[1].setup.training
    assert [(walk.name, walk.problem) for walk in own] == [("b/north1", "b"), ("b/south1", "b")]


def test_the_problems_may_be_the_subjects_or_the_files(tmp_path):
    data = plan(*saved(tmp_path, path=cases([0])), NAMED, "data.columns.subject=site").stored
    assert [(case.subject, case.problem) for case in data][1:3] == [("home", "home"), ("work", "work")]
    (folder := tmp_path / "logs").mkdir()
    saved(folder, **dict(list(cases([0]).groupby("site"))))
    assert list(plan(f"data.path={folder}", "data.columns.problem=@file").stored.by_problem()) == ["home", "work"]


@pytest.mark.parametrize(
    ("training", "expected"),
    [
        (cases([1]).query("site == 'home'"), "data.train has no episode of the problem 'work'"),
        (cases([1]).replace("work", ""), "train.csv, line 4: its problem is empty"),
        (cases([1]).replace("work", "Home"), "the problems 'home', 'Home' are spelt nearly alike"),
        (cases([1]).drop(columns="site"), "has no column 'site'"),
    ],
)
def test_episodes_to_learn_from_that_do_not_match_the_problems_are_refused(tmp_path, training, expected):
    assert expected in refusal(*saved(tmp_path, path=cases([0]), train=training), NAMED, COUNTS)


def test_written_episodes_name_their_problems_all_or_none(tmp_path, root):
    def written(name, problems):
        episodes = [
            gr_runner.Trajectory(None, actions=[goal, name], goal=goal, problem=problem)
            for problem in problems
            for goal in ("tea", "coffee")
        ]
        return gr_runner.write_dataset(tmp_path / name, episodes)

    named, plain = written("named", [1, 2]), written("plain", [None])
    assert list(named.by_problem()) == ["1", "2"] and named.manifest["format_version"] == 4
    for scored, training in ((named, plain), (plain, named)):
        assert "only one names the problem" in refusal(
            f"data.path={scored.folder}", f"data.train={training.folder}", COUNTS
        )
    with pytest.raises(UserError, match="differs from the first in having problem"):
        written("mixed", ["1", None])
    with pytest.raises(UserError, match="name several problems"):
        gr_runner.load_recognizer([COUNTS, f"data.train={named.folder}", f"output_root={root}"])

    assert main(["export", str(named.folder), "--format", "csv", "--out", str(tmp_path / "csv")]) == 0
    again = plan(f"data.path={tmp_path / 'csv'}", "data.columns.problem=problem").stored
    assert [case.problem for case in again] == ["1", "1", "2", "2"]


def test_each_problem_has_its_own_materials_and_its_own_process(tmp_path, run, capsys):
    (program := tmp_path / "once.py").write_text(
        "import json, sys\n"
        "seen = set()\n"
        "for question in map(json.loads, sys.stdin):\n"
        "    seen.add(question['problem'])\n"
        "    assert len(seen) == 1\n"
        "    print(json.dumps({'id': question['id'], 'scores': {'tea': 1}}), flush=True)\n"
    )
    command = ["recognizer=command", f"recognizer.command=['{sys.executable}','{program}']"]
    result = run(*saved(tmp_path, path=cases([0]), train=cases([1, 2])), NAMED, *WHOLE, *command)
    assert list(queries_of(result)["credit"]) == [0, 1, 0, 1]

    out = tmp_path / "questions"
    assert main(["questions", str(result.directory), "--out", str(out)]) == 0
    assert "may hold another's answers" in " ".join(capsys.readouterr().err.split())
    assert "One problem's `training.jsonl` may hold" in (out / "README.md").read_text()
    lines = [list(map(json.loads, file.read_text().splitlines())) for file in out.glob("problem-*/training.jsonl")]
    meanings = [{each["goal"]: each["actions"][0] for each in own} for own in lines]
    assert sorted(meanings, key=lambda each: each["tea"]) == list(MEANINGS.values())
    assert "home" not in (out / "questions.jsonl").read_text()


@pytest.mark.slow
def test_a_fold_of_the_questions_holds_that_fold_of_every_problem(tmp_path, run):
    result = run(*saved(tmp_path, path=cases([0, 1])), NAMED, COUNTS, *WHOLE, "data.folds=2")
    out = tmp_path / "questions"
    assert main(["questions", str(result.directory), "--fold", "1", "--out", str(out)]) == 0
    assert len(list(out.glob("problem-*"))) == 2 and len((out / "questions.jsonl").read_text().splitlines()) == 4


@pytest.mark.slow
def test_a_search_is_refused_since_one_problems_training_may_hold_anothers_answers(tmp_path, root, capsys):
    data = saved(tmp_path, path=cases([0]), train=cases([1, 2]))
    assert (
        main(["tune", *data, NAMED, "recognizer=lstm", "recognizer.hidden_size=choice(4,8)", f"output_root={root}"])
        != 0
    )
    assert "may hold the episodes that another scores" in " ".join(capsys.readouterr().err.split())
