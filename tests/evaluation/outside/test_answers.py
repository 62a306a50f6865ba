"""`recognizer=answers`, from a file to metrics, the report and a reproduction."""

import csv
import json
import math
import shutil

import numpy as np
import pandas as pd
import pytest
from support import client, plan, queries_of, refusal, summary
from walks import evaluated, stored, walks

import gr_runner
from gr_runner.cli.main import main
from gr_runner.evaluation.evaluation import Evaluation
from gr_runner.evaluation.outside.base import answer_from_outside
from gr_runner.evaluation.outside.questions import candidate_names, question_ids, questions_of
from gr_runner.report.analysis.grouping import comparable_pairs, group_runs
from gr_runner.report.analysis.metrics import kind_of
from gr_runner.report.loading.collecting import collect
from gr_runner.report.loading.queries import calibration_of

ROOM = ["env=map", "env.map='S....\n.....\n.....'", "env.goals=[[4,0],[4,2],[0,2]]", "rollout.episodes=2"]
BUILT_IN = "recognizer=nearest_goal"
ONLY_STEP_BY_STEP = ("ranked_first", "convergence", "switch", "commit")


@pytest.fixture
def tracks(tmp_path):
    return [stored(tmp_path / "walks", walks([2, 2, 2])), "observe.modes=[prefix]", "observe.fractions=[0.3,1]"]


def questions(*overrides):
    return [question for problem in plan(*overrides).problems for _, question in questions_of(problem)]


def truths(*overrides):
    """The name of the true goal, by id."""
    return {
        id_: candidate_names(problem)[column]
        for problem in plan(*overrides).problems
        for id_, column in zip(question_ids(problem), problem.queries.truth, strict=True)
    }


def nearness(question):
    """What `nearest_goal` does."""
    places = zip(question["candidates"], question["goal_positions"], strict=True)
    return {name: -math.dist(question["positions"][-1], place) for name, place in places}


def written(path, rows, header=("id", "goal", "score"), **dialect):
    """The overrides that score these rows."""
    rows = list(rows)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([header[: len(rows[0])], *rows])
    return ["recognizer=answers", f"recognizer.path={path}"]


def judged(folder, *overrides):
    """Stored episodes, scored without the rest of a run."""
    checked = plan(*overrides)
    return Evaluation(answer_from_outside(checked.outside_method, checked.recognition, checked.problems, folder))


def without_seconds(metrics):
    return {name: value for name, value in metrics.items() if name.startswith("recognition/") and "seconds" not in name}


def nearest_rows(*episodes):
    return [(each["id"], *pair) for each in questions(*episodes, BUILT_IN) for pair in nearness(each).items()]


def labels_and_pairs(*folders):
    groups = group_runs(collect(folders, jobs_only=False)[0], [], [])
    return [group.label for group in groups], len(comparable_pairs(groups)[0])


def test_a_script_that_does_what_nearest_goal_does_gets_its_scores_and_a_row_beside_it(run, tmp_path, capsys):
    built_in = run(*ROOM, BUILT_IN, f"hydra.run.dir={tmp_path / 'run'}")
    asked, file = questions(f"data.path={built_in.directory}", BUILT_IN), tmp_path / "my answers (1).jsonl"
    file.write_text("\n".join(json.dumps({"id": each["id"], "scores": nearness(each)}) for each in asked))
    for name in ("mine", "yours"):
        words = ["recognizer=answers", f"recognizer.path={file}", f"recognizer.name={name}"]
        assert main(["score", str(built_in.directory), *words]) == 0
        file = file.rename(tmp_path / f"{name}.jsonl")

    mine = built_in.directory / "scores/mine"
    table, expected = pd.read_parquet(mine / "queries.parquet"), queries_of(built_in)
    assert table.pop("failure").isna().all()
    pd.testing.assert_frame_equal(table, expected, rtol=1e-12)
    metrics = without_seconds(summary(mine)["metrics"])
    assert (metrics.pop("recognition/failures"), metrics.pop("recognition/queries")) == (0, len(asked))
    of_views = {
        k: v for k, v in without_seconds(built_in.metrics).items() if not any(w in k for w in ONLY_STEP_BY_STEP)
    }
    assert metrics == of_views
    names = ["mine", "nearest_goal", "yours"]
    assert labels_and_pairs(built_in.directory) == ([f"recognizer={name}" for name in names], 3)
    assert main(["report", str(built_in.directory), "--out", str(tmp_path / "report")]) == 0
    assert "yours" in capsys.readouterr().out.rpartition("Results:")[2]


@pytest.mark.slow
def test_probabilities_get_the_prior_and_folds_as_a_built_in_does(tracks, tmp_path):
    episodes, rows = [*tracks, "data.folds=2"], []
    plain = evaluated(*episodes, "recognizer=inverse_planning")
    for problem in plan(*episodes, BUILT_IN).problems:
        is_in_fold = plain.queries.folds[plain.queries.episodes] == problem.fold
        for id_, scores in zip(question_ids(problem), plain.scored.scores[is_in_fold].tolist(), strict=True):
            rows += [(id_, name, score) for name, score in zip(candidate_names(problem), scores, strict=True)]
    prior = "assume.prior=[5,1,2]"
    expected = evaluated(*episodes, prior, "recognizer=inverse_planning")
    got = judged(tmp_path, *episodes, prior, *written(tmp_path / "a.csv", rows))
    assert got.scored.scores == pytest.approx(expected.scored.scores)
    assert got.queries.folds.tolist() == expected.queries.folds.tolist()
    assert got.metrics()["recognition/log_loss/all"] == pytest.approx(expected.metrics()["recognition/log_loss/all"])

    with pytest.raises(gr_runner.UserError, match=r"assume\.prior has no effect"):
        judged(tmp_path, *tracks, prior, *written(tmp_path / "a.csv", nearest_rows(*tracks)))


def test_one_answer_that_does_not_sum_to_1_is_reported(run, tracks, tmp_path):
    rows = [(id_, truth, 0.9 if row == 0 else 1) for row, (id_, truth) in enumerate(truths(*tracks, BUILT_IN).items())]
    result = run(*tracks, *written(tmp_path / "a.csv", rows))
    assert result.metrics["recognition/accuracy/all"] == 1 and "recognition/log_loss/all" not in result.metrics
    assert any("In 1 of 12 answers" in warning for warning in summary(result.directory)["warnings"])


def test_the_accuracy_of_several_people_is_the_mean_of_their_own(tracks, tmp_path):
    """A vote would always be right."""
    rows = []
    for id_, truth in truths(*tracks, BUILT_IN).items():
        wrong = "desk" if truth == "door" else "door"
        rows += [(id_, truth, "a"), (id_, truth, "b"), (id_, truth, "c"), (id_, wrong, "c"), (id_, "", "d")]
    evaluation = judged(tmp_path, *tracks, *written(tmp_path / "a.csv", rows, ("id", "goal", "person")))
    assert evaluation.metrics()["recognition/accuracy/all"] == pytest.approx((1 + 1 + 0.5 + 0) / 4)
    assert not evaluation.gives_probabilities


@pytest.mark.parametrize("as_probabilities", [False, True])
def test_leaving_out_wrong_answers_improves_no_metric(tmp_path, as_probabilities):
    """The lift is no candidate, so that there is an open-set AUROC."""
    episodes = [stored(tmp_path / "walks", walks([3, 3, 2])), "assume.goals=[door,desk]"]
    truth, rows, is_right = truths(*episodes, "recognizer=nearest_goal"), [], {}
    for question in questions(*episodes, "recognizer=nearest_goal"):
        scores = nearness(question)
        if as_probabilities:
            scores = {name: np.exp(score) / np.exp([*scores.values()]).sum() for name, score in scores.items()}
        rows += [(question["id"], name, score) for name, score in scores.items()]
        is_right[question["id"]] = max(scores, key=scores.get) == truth[question["id"]]

    every = judged(tmp_path, *episodes, *written(tmp_path / "all.csv", rows)).metrics()
    easy = [row for row in rows if is_right[row[0]]]
    some = judged(tmp_path, *episodes, *written(tmp_path / "easy.csv", easy)).metrics()
    assert (
        some["recognition/failures"] == some["recognition/failures/missing"] == list(is_right.values()).count(False) > 0
    )
    assert every["recognition/failures"] == 0 and ("recognition/log_loss/all" in some) == as_probabilities
    assert some["recognition/accuracy/all"] == every["recognition/accuracy/all"]
    assert some["recognition/open_set_auroc/all"] < every["recognition/open_set_auroc/all"]
    for name, value in every.items():
        assert kind_of(name).better * (some[name] - value) <= 1e-12, name


def test_missing_answers_are_counted_wherever_the_result_is_shown(run, root, tracks, tmp_path, capsys):
    rows = [(id_, truth, 1) for id_, truth in truths(*tracks, BUILT_IN).items()][1:]
    result = run(*tracks, *written(tmp_path / "a.csv", rows), "video.episodes=1")
    note = "1 of 12 queries got no answer"
    assert note in capsys.readouterr().out and any(note in each for each in summary(result.directory)["warnings"])
    assert client(root).get_run(result.mlflow_run_id).data.metrics["recognition/failures/missing"] == 1
    assert result.metrics["recognition/accuracy/all"] == pytest.approx(11 / 12)
    failed = queries_of(result).iloc[0]
    assert failed[["failure", "credit", "rank", "ties"]].tolist() == ["missing", 0, 3, 3] and pd.isna(failed.predicted)
    gaps, count = calibration_of(collect([result.directory], jobs_only=False)[0][0])
    assert np.abs(gaps).sum() / count == pytest.approx(result.metrics["recognition/calibration_error"]) == 1 / 12

    assert main(["show", str(result.directory), "--episode", "0", "--view", "prefix/30"]) == 0
    shown = capsys.readouterr().out
    assert "The answer: none (missing)" in shown and note in shown


def test_the_file_is_part_of_the_run(run, tracks, tmp_path, capsys):
    rows, file = nearest_rows(*tracks), tmp_path / "a.csv"
    job = [*tracks, *written(file, rows), "skip_finished=true"]
    first = run(*job)
    assert run(*job).directory == first.directory
    written(file, [(id_, goal, -score) for id_, goal, score in rows])
    second = run(*job)
    versions = [f"recognizer=answers (a.csv) (version {number})" for number in (1, 2)]
    assert labels_and_pairs(first.directory, second.directory) == (versions, 1)

    copy = shutil.copytree(first.directory, tmp_path / "copy")
    assert main(["reproduce", str(copy), f"output_root={tmp_path / 'out'}"]) == 0
    (copy / "own_files/data/answers.parquet").unlink()
    assert main(["reproduce", str(copy), f"output_root={tmp_path / 'out'}"]) != 0
    assert "The run's copy of its answers is missing" in capsys.readouterr().err


def test_a_run_keeps_neither_the_names_of_people_nor_unused_columns(run, tracks, tmp_path):
    best = {id_: goal for id_, goal, _ in sorted(nearest_rows(*tracks), key=lambda row: row[2])}
    rows = [f'{id_},"{goal}",{person},who@example.org' for id_, goal in best.items() for person in ("Annika", "Bogdan")]
    (file := tmp_path / "people.csv").write_text("\n".join(["id,goal,person,mail", *rows]))
    result = run(*tracks, "recognizer=answers", f"recognizer.path={file}")
    kept = pd.read_parquet(result.directory / "own_files/data/answers.parquet")
    assert list(kept) == ["id", "goal", "person"] and set(kept["person"]) == {"1", "2"}
    assert not any(b"Annika" in path.read_bytes() for path in result.directory.rglob("*") if path.is_file())
    file.unlink()
    assert main(["reproduce", str(result.directory), f"output_root={tmp_path / 'out'}"]) == 0


@pytest.mark.slow
def test_answers_are_paired_with_a_run_that_imported_a_table(run, tmp_path):
    (table := tmp_path / "log.csv").write_text("case,action,goal\n1,a,x\n2,b,y\n3,c,x\n4,d,y\n")
    built_in = run(f"data.path={table}", "recognizer=action_counts", "data.folds=2").directory
    rows = truths(f"data.path={built_in}", "recognizer=action_counts", "data.folds=2").items()
    assert main(["score", str(built_in), *written(tmp_path / "a.csv", rows), "data.folds=2"]) == 0
    assert labels_and_pairs(built_in) == (["recognizer=action_counts", "recognizer=answers"], 1)


@pytest.mark.slow
def test_one_method_may_have_a_file_for_each_seed(run, tracks, tmp_path):
    folders = []
    for seed in ("seed=0", "seed=1"):
        folders.append(run(*tracks, seed, *written(tmp_path / "a.csv", nearest_rows(*tracks, seed))).directory)
    assert labels_and_pairs(*folders) == (["all runs"], 0)


@pytest.mark.slow
def test_a_sweep_over_a_built_in_and_two_files(tracks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = nearest_rows(*tracks)
    written(tmp_path / "a.csv", rows)
    written(tmp_path / "b.csv", rows[3:])
    swept = ["recognizer=nearest_goal,answers", "recognizer.path=a.csv,b.csv", "recognizer.name=mine"]
    swept.append("recognizer.reads=[states]")
    assert main(["-m", *tracks, *swept, "video.episodes=0", "hydra.sweep.dir=sweep"]) == 0
    names = ["mine (a.csv)", "mine (b.csv)", "nearest_goal"]
    assert labels_and_pairs(tmp_path / "sweep") == ([f"recognizer={name}" for name in names], 3)


def test_a_search_is_refused(tmp_path, capsys):
    answers = written(tmp_path / "a.csv", [("q", "door")])
    assert main(["tune", *ROOM, *answers, "recognizer.name=choice(a,b)", f"output_root={tmp_path}"]) != 0
    assert "A search asks questions of its own" in capsys.readouterr().err


def test_what_cannot_work_is_refused_when_the_run_is_planned(tracks, tmp_path):
    assert "needs recognizer.path=FILE" in refusal(*tracks, "recognizer=answers")
    assert "is no file" in refusal(*tracks, "recognizer=answers", f"recognizer.path={tmp_path}")
    answers = written(tmp_path / "a.csv", nearest_rows(*tracks))
    assert "another run" in refusal(*tracks, *answers, "seed=3")
    assert "another name" in refusal(*tracks, *answers, "recognizer.name=none")
    assert "no column 'goal'" in refusal(*ROOM, *written(tmp_path / "b.csv", [(1, 2)], ("id", "x")))
    for call in (gr_runner.load_recognizer, gr_runner.check_recognizer):
        with pytest.raises(gr_runner.UserError, match="only answers the questions of a run"):
            call([*tracks, *answers])
