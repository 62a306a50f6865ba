"""`data.judgements`: the numbers, the refusals, and what a run keeps of people's answers."""

import csv
import shutil
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import client, plan, queries_of, refusal
from walks import DESK, DOOR, LIFT, stored, track, walks

from gr_runner.cli.main import main
from gr_runner.evaluation.evaluation import Evaluation
from gr_runner.evaluation.outside.answer_table import Responses
from gr_runner.evaluation.outside.base import answer_from_outside
from gr_runner.evaluation.outside.people import PeopleComparison
from gr_runner.evaluation.outside.questions import candidate_names, question_ids
from gr_runner.evaluation.scoring import answer_problems
from gr_runner.recognition.prepared import beliefs_of

BUILT_IN = "recognizer=nearest_goal"
PREFIXES = ["observe.modes=[prefix]", "observe.fractions=[0.3,0.6,1]"]
ROOM = ["env=map", "env.map='S....\n.....\n.....'", "env.goals=[[4,0],[4,2],[0,2]]", "rollout.episodes=2"]


def written(path, rows, header=("id", "goal", "score", "person"), **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([header[: len(rows[0])], *rows])
    return path


def judgements(folder, rows, *header, **dialect):
    return f"data.judgements={written(folder / 'people.csv', rows, *header, **dialect)}"


def answers(folder, rows):
    return ["recognizer=answers", f"recognizer.path={written(folder / 'answers.csv', rows)}"]


def answered(checked, folder):
    if checked.outside_method:
        return answer_from_outside(checked.outside_method, checked.recognition, checked.problems, folder)
    return answer_problems(checked.recognition, checked.problems)


def compared(folder, *overrides):
    """The metrics by their short names, and the warnings."""
    checked = plan(*overrides)
    given, judged = answered(checked, folder), checked.judgements.of(checked.problems)
    people = PeopleComparison(Evaluation(given), judged)
    warnings = " ".join([*checked.judgements.warnings(judged), *people.warnings])
    return {name.split("/")[1]: value for name, value in people.metrics.items()}, warnings


@pytest.fixture
def three(tmp_path):
    """Three episodes with one query each, and their ids. Each has the candidates door and desk."""
    tracks = [track([(0, 0), goal], goal) for goal in (DOOR, DESK, DOOR)]
    episodes = [stored(tmp_path / "three", tracks, {"door": DOOR, "desk": DESK}), PREFIXES[0], "observe.fractions=[1]"]
    return episodes, question_ids(plan(*episodes, BUILT_IN).problems[0])


def test_a_case_worked_by_hand(three, tmp_path):
    episodes, (a, b, c) = three
    people = [(a, "door", 75, "Ann"), (a, "desk", 25, "Ann"), (a, "door", 1, "Bo"), (a, "desk", 1, "Bo")]
    people += [(b, "desk", 7, "Ann"), (b, "desk", 3, "Bo"), (b, "door", 1, "Bo"), (c, "", "", "Bo")]
    method = [(a, "door", 1), (b, "door", 0.5), (b, "desk", 0.5), (c, "desk", 1)]
    found, warnings = compared(tmp_path, *episodes, *answers(tmp_path, method), judgements(tmp_path, people))
    # Less 1/2, the method has (4, -4, 0, 0) / 8, and people's mean has (1, -1, -3, 3) / 8.
    assert found["human_correlation"] == pytest.approx(8 / np.sqrt(32 * 20))
    # Less 1/2, Ann has (1, -1, -2, 2) / 4, and Bo has (0, 0, -1, 1) / 4. Each is on both sides once.
    assert found["human_agreement"] == pytest.approx(8 / 12)
    assert (found["human_accuracy"], found["judged_accuracy"]) == pytest.approx((3.5 / 4, 1.5 / 2))
    assert (found["people"], found["judged_queries"]) == (2, 2)
    assert "left out: 1 of 5" in warnings


@pytest.mark.parametrize(("seed", "recognizer"), [(0, "nearest_goal"), (1, "inverse_planning"), (2, "nearest_goal")])
def test_random_judgements_against_scipy_with_folds_and_own_candidates(tmp_path, seed, recognizer):
    rng, tracks = np.random.default_rng(seed), list(walks([3, 3, 3], seed))
    tracks.append(track(np.linspace((0, 0), LIFT, 9), LIFT, candidates=[DOOR, LIFT]))
    episodes = [stored(tmp_path / "walks", tracks), *PREFIXES, "data.folds=2", f"recognizer={recognizer}"]
    rows, method, mean, own, others = [], [], [], [], []
    of_people, of_method = defaultdict(list), defaultdict(list)
    for each in answered(plan(*episodes), tmp_path):
        queries, beliefs = each.problem.queries, beliefs_of(each.scores, each.gives_probabilities)
        for row, id_ in enumerate(question_ids(each.problem)):
            columns, people = np.flatnonzero(~np.isnan(each.scores[row])), np.flatnonzero(rng.random(4) < 0.4)
            if not len(people):
                continue
            ratings = rng.integers(1, 4, (len(people), len(columns)))
            goals = np.array(candidate_names(each.problem))[columns]
            rows += [(id_, goals[g], ratings[p, g], f"p{people[p]}") for p, g in np.ndindex(ratings.shape)]
            shares = ratings / ratings.sum(axis=1, keepdims=True)
            method, mean = [*method, *beliefs[row, columns]], [*mean, *shares.mean(axis=0)]
            for person in range(len(people)) if len(people) > 1 else ():
                own, others = [*own, *shares[person]], [*others, *np.delete(shares, person, 0).mean(axis=0)]
            truth, episode = list(columns).index(queries.truth[row]), queries.numbers[queries.episodes[row]]
            of_people[episode].append(np.mean([(r[truth] == r.max()) / (r == r.max()).sum() for r in ratings]))
            of_method[episode].append(beliefs[row, columns].argmax() == truth)
    found, _ = compared(tmp_path, *episodes, judgements(tmp_path, [rows[n] for n in rng.permutation(len(rows))]))
    assert found["human_correlation"] == pytest.approx(stats.pearsonr(method, mean).statistic)
    assert found["human_agreement"] == pytest.approx(stats.pearsonr(own, others).statistic)
    assert found["human_accuracy"] == pytest.approx(np.mean([*map(np.mean, of_people.values())]))
    assert found["judged_accuracy"] == pytest.approx(np.mean([*map(np.mean, of_method.values())]))
    assert found["human_accuracy_low"] < found["human_accuracy"] < found["human_accuracy_high"]


def test_chosen_goals_share_equally_and_mean_judgements_have_no_people(three, tmp_path):
    episodes, (a, b, _) = three
    chosen = judgements(tmp_path, [(a, "door"), (a, "desk"), (b, "desk")])
    found, warnings = compared(tmp_path, *episodes, *answers(tmp_path, [(a, "door"), (b, "desk")]), chosen)
    assert found["human_correlation"] == pytest.approx(stats.pearsonr([1, 0, 0, 1], [0.5, 0.5, 0, 1]).statistic)
    assert found["human_accuracy"] == 0.75
    assert not {"people", "human_agreement"} & found.keys()
    assert not warnings


def test_percentages_of_one_fold(three, tmp_path):
    episodes, (a, _, _) = three
    rated = judgements(tmp_path, [(a, "door", "75%"), (a, "desk", "25 %")], ("id", "goal", "Rating"))
    checked = plan(*episodes, BUILT_IN, "data.folds=2", rated)
    assert [row for each in checked.judgements.of(checked.problems) for row in each.scores.tolist()] == [[0.75, 0.25]]
    assert compared(tmp_path, *episodes, BUILT_IN, "data.folds=2", rated)[0]["human_correlation"] == pytest.approx(1)
    assert "is no number" in refusal(*episodes, BUILT_IN, judgements(tmp_path, [(a, "door", "75%"), (a, "desk", 0.25)]))


def test_a_failed_query_scores_no_better_than_any_answer(three, tmp_path):
    episodes, (a, b, c) = three
    people = judgements(tmp_path, [(a, "door", 1), (b, "desk", 1), (c, "door", 6), (c, "desk", 4)])

    def correlation(*last):
        method = answers(tmp_path, [(a, "door", 1), (b, "desk", 1), *last])
        return compared(tmp_path, *episodes, *method, people)[0]["human_correlation"]

    given = [correlation((c, "door", share), (c, "desk", 1 - share)) for share in (0, 0.25, 0.5, 1)]
    assert correlation() == pytest.approx(min(given))


def test_an_undefined_correlation_is_left_out_with_a_warning(three, tmp_path):
    episodes, (a, b, _) = three
    people = [(a, "door", 2, "Ann"), (a, "desk", 2, "Ann"), (b, "door", 5, "Bo"), (b, "desk", 5, "Bo")]
    found, warnings = compared(tmp_path, *episodes, BUILT_IN, judgements(tmp_path, people))
    assert not {"human_correlation", "human_agreement"} & found.keys()
    assert "human_correlation/all is left out" in warnings
    assert "no query was judged by two people" in warnings


def test_a_goal_that_is_no_candidate_counts_only_in_the_correlation(tmp_path):
    tracks = [track([(0, 0), (1, 0), goal], goal) for goal in (DOOR, DESK, LIFT)]
    episodes = [stored(tmp_path / "open", tracks), PREFIXES[0], "observe.fractions=[1]", "assume.goals=[door,desk]"]
    a, _, c = question_ids(plan(*episodes, BUILT_IN).problems[0])
    found, _ = compared(tmp_path, *episodes, BUILT_IN, judgements(tmp_path, [(a, "door"), (c, "desk")]))
    assert (found["human_accuracy"], found["judged_accuracy"], found["judged_queries"]) == (1, 1, 2)
    found, _ = compared(tmp_path, *episodes, BUILT_IN, judgements(tmp_path, [(c, "desk")]))
    assert found == pytest.approx({"judged_queries": 1, "human_correlation": 1})


@pytest.mark.parametrize(("between_people", "between_episodes"), [(0.3, 0.0), (0.0, 0.3), (0.2, 0.2)])
def test_the_interval_allows_for_other_people_and_other_episodes(tmp_path, between_people, between_episodes):
    checked = plan(stored(tmp_path / "walks", walks([10, 10, 10])), *PREFIXES, BUILT_IN)
    given, rng, covered = answered(checked, tmp_path), np.random.default_rng(0), []
    evaluation, queries = Evaluation(given), checked.problems[0].queries
    rows, people = np.divmod(np.arange(len(queries) * 8), 8)
    for _ in range(200):
        skill, ease = between_people * rng.uniform(-1, 1, 8), between_episodes * rng.uniform(-1, 1, 30)
        is_wrong = rng.random(len(rows)) > 0.55 + skill[people] + ease[queries.episodes[rows]]
        judged = Responses(rows, people, np.eye(3)[(queries.truth[rows] + is_wrong) % 3])
        found = PeopleComparison(evaluation, [judged]).metrics
        covered.append(
            found["recognition/human_accuracy_low/all"] < 0.55 < found["recognition/human_accuracy_high/all"]
        )
    assert np.mean(covered) > 0.92


def test_what_cannot_work_is_refused_when_the_run_is_planned(three, tmp_path):
    episodes, (a, b, _) = three

    def refused(rows, *more):
        return refusal(*episodes, BUILT_IN, judgements(tmp_path, rows), *more)

    assert "line 3: the score '-1' is negative" in refused([(a, "door", 2), (a, "desk", -1)])
    assert "scores are all 0" in refused([(a, "door", 1), (b, "door", 0), (b, "desk", 0)])
    assert "is negative" in refused([(a, "door", "-inf"), (a, "desk", 1)])
    assert "is no number" in refused([(a, "door", "n/a"), (a, "desk", 1)])
    assert "is no candidate" in refused([(a, "lift", 1)])
    assert "another run" in refused([(a, "door", 1)], "seed=3")
    assert "is no file" in refusal(*episodes, BUILT_IN, f"data.judgements={tmp_path}")
    assert "no effect without a recognizer" in refusal(*ROOM, judgements(tmp_path, [(a, "door", 1)]))
    assert "is negative" in refusal(*ROOM, BUILT_IN, judgements(tmp_path, [(a, "door", -1)]))


def test_the_content_is_part_of_the_identity_and_names_are_not(three, tmp_path):
    episodes, (a, _, _) = three
    tables = [[(a, "door", 1, "Ann")], [(a, "door", 1, "Bo")], [(a, "desk", 1, "Ann")]]
    first, renamed, edited = (plan(*episodes, BUILT_IN, judgements(tmp_path, rows)).identity.given for rows in tables)
    assert first == renamed != edited


@pytest.mark.parametrize(
    "scores", [("1,234", "2,5", "3,125"), ("1,2340", "2,1250", "3,1250"), ("", "", ""), ("5%", "0,5%", "1,125%")]
)
def test_the_kept_copy_reads_as_the_file_did(three, tmp_path, scores):
    episodes, (a, b, c) = three
    rows = [(a, "door", scores[0], "007"), (a, "desk", scores[1], "007"), (b, "desk", scores[2], "7"), (c, "", "", "7")]
    checked = plan(*episodes, BUILT_IN, judgements(tmp_path, rows, delimiter=";"))
    checked.judgements.anonymous.to_parquet(tmp_path / "copy.parquet", index=False)
    again = plan(*episodes, BUILT_IN, f"data.judgements={tmp_path / 'copy.parquet'}")
    assert again.judgements.digest == checked.judgements.digest
    np.testing.assert_equal(again.judgements.of(again.problems), checked.judgements.of(checked.problems))


def test_a_run_keeps_no_names_and_is_reproduced_from_a_copy_of_its_folder(run, root, tmp_path, capsys):
    problem = plan(f"data.path={run(*ROOM).directory}", BUILT_IN).problems[0]
    ids, goals = question_ids(problem)[::7], candidate_names(problem)
    rows = [
        (id_, goals[(n * k) % 3], name, "x@y.org")
        for n, id_ in enumerate(ids)
        for k, name in enumerate(["Zuleika", "Yorick"])
    ]
    result = run(*ROOM, BUILT_IN, judgements(tmp_path, rows, ("id", "goal", "person", "email")))
    assert result.metrics["recognition/people"] == 2
    table = queries_of(result)
    assert table["human_credit"].count() == table["judged_credit"].count() == len(ids)

    kept = pd.read_parquet(result.directory / "own_files/data/judgements.parquet")
    assert (set(kept), set(kept["person"])) == ({"id", "goal", "person"}, {"1", "2"})
    assert len(client(root).list_artifacts(result.mlflow_run_id, "own_files/data")) == 1
    assert not any(b"Zuleika" in path.read_bytes() for path in result.directory.rglob("*") if path.is_file())

    (tmp_path / "people.csv").unlink()
    copy = shutil.copytree(result.directory, tmp_path / "copy")
    assert main(["reproduce", str(copy), f"output_root={tmp_path / 'again'}"]) == 0
    assert "Identical" in capsys.readouterr().out
