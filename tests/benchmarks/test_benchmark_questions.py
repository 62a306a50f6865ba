"""`gr-runner benchmark NAME --questions DIR`, and one file of answers for all the benchmark's jobs."""

import json
import math
import random
import shlex
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import EXAMPLES

from gr_runner.benchmarks.index import BenchmarkIndex
from gr_runner.benchmarks.questions import _are_probabilities
from gr_runner.cli.main import main
from gr_runner.recognition.prepared import are_distributions
from gr_runner.storage.summary import Summary
from gr_runner.storage.sweep_index import SweepIndex

HALL = """
from gr_runner.benchmarks.record import Benchmark, Condition, Part, setting

BENCHMARK = Benchmark("Hall", "Prefixes.", [Part(day, [f"{day}.csv"]) for day in ("monday", "tuesday")])

def read(part, folders):
    tracks = setting("data.path", folders.source / f"{part.name}.csv")
    keys = [tracks, setting("data.goals", folders.source / "goals.csv")]
    keys += ["observe.modes=[prefix]", "observe.fractions=[0.3,0.8]"]
    learning = [Condition([*keys, "data.folds=2"], "learning")]  # The same episodes and views as the plain condition.
    return [Condition(keys, "plain"), *(learning if part.name == "monday" else [])]
"""
ROOMS = """
from gr_runner.benchmarks.record import Benchmark, Condition, Part

BENCHMARK = Benchmark("Rooms", "Recorded.", [Part("open")])

def read(part, folders):
    room = ["env=map", 'env.map="S...\\n....\\n...."', "env.goals=[[3,0],[0,2]]", "actor=planner", "rollout.episodes=3"]
    return [Condition([*room, "assume.goals=[[3,0],[0,2],[3,2]]", f"seed={seed}"], str(seed)) for seed in (0, 1)]
"""
GOALS = {"east": (9, 0), "north": (0, 9), "corner": (9, 9)}
WALKS = {"monday": 6, "tuesday": 9}


class Study:
    def __init__(self, folder):
        self.folder = folder
        (files := folder / "benchmark").mkdir()
        (files / "hall.py").write_text(HALL)
        (files / "rooms.py").write_text(ROOMS)
        (files / "goals.csv").write_text("goal,x,y\n" + "".join(f"{name},{x},{y}\n" for name, (x, y) in GOALS.items()))
        noise = random.Random(0)
        for day, walks in WALKS.items():
            rows = [
                (f"{day}{walk}", t, x * t / 9 + noise.gauss(0, 1), y * t / 9 + noise.gauss(0, 1), name)
                for walk, (name, (x, y)) in enumerate(list(GOALS.items()) * (walks // 3))
                for t in range(10)
            ]
            pd.DataFrame(rows, columns=["track", "t", "x", "y", "goal"]).to_csv(files / f"{day}.csv", index=False)

    def command(self, name, *words, root="outputs"):
        places = ["--config-dir", self.folder, f"output_root={self.folder / root}", "hydra/launcher=basic"]
        return main(["benchmark", name, *map(str, [*words, *places])])

    def ask(self, name, out, *words, root="outputs"):
        assert self.command(name, "--questions", out, *words, root=root) == 0
        return [json.loads(line) for line in (out / "questions.jsonl").read_text().splitlines()]

    def score(self, name, answers, out, *words, recognizers="answers"):
        file = out.with_suffix(".jsonl")
        file.write_text("".join(json.dumps({"id": key, "scores": scores}) + "\n" for key, scores in answers.items()))
        method = [f"recognizer={recognizers}", f"recognizer.path={file}", "recognizer.name=mine"]
        return self.command(name, *method, "--out", out, *words)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="module")
def questions(study):
    return study.ask("hall", study.folder / "questions")


@pytest.fixture(scope="module")
def tuesday(study):
    """The ids of one part, as another output root gives them."""
    return {each["id"] for each in study.ask("hall", study.folder / "tuesday", "--parts", "tuesday", root="other")}


def closeness(question):
    places = zip(question["candidates"], question["goal_positions"], strict=True)
    return {name: -math.dist(question["positions"][-1], place) for name, place in places}


def probabilities(question):
    weights = {name: math.exp(score) for name, score in closeness(question).items()}
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}


def jobs_in(out):
    pairs = zip(BenchmarkIndex.read(out).entries, SweepIndex.read(out).jobs, strict=True)
    return {(entry.part, entry.condition, entry.recognizer): job.directory for entry, job in pairs}


def metrics_in(out):
    return {key[:2]: Summary.read(folder).metrics for key, folder in jobs_in(out).items()}


def require_the_same_answers(out, other):
    jobs = jobs_in(out)
    for part, condition in {key[:2] for key in jobs}:
        tables = [pd.read_parquet(jobs[part, condition, name] / "recognition/queries.parquet") for name in other]
        assert 0 < tables[0]["credit"].mean() < 1
        assert tables[0]["credit"].tolist() == tables[1]["credit"].tolist()


def test_one_file_has_the_questions_of_all_jobs_under_distinct_ids(study, questions, tuesday):
    ids, folder = [each["id"] for each in questions], study.folder / "questions"
    assert ids == sorted(set(ids))
    assert len(ids) == 2 * (2 * WALKS["monday"] + WALKS["tuesday"])
    assert len(tuesday & set(ids)) == 2 * WALKS["tuesday"]
    problems = {each["problem"] for each in questions}
    assert problems == {path.name for path in folder.glob("*/")}
    assert sorted((folder / name / "training.jsonl").exists() for name in problems) == [False, False, True, True]
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        assert not [word for word in ("monday", "tuesday", "plain", "prefix", str(folder)) if word in path.read_text()]


def test_a_users_yaml_file_may_name_the_answers(study, questions, tmp_path):
    file = tmp_path / "theirs.jsonl"
    file.write_text("".join(json.dumps({"id": each["id"], "scores": closeness(each)}) + "\n" for each in questions))
    (study.folder / "recognizer").mkdir(exist_ok=True)
    (study.folder / "recognizer/theirs.yaml").write_text(f"defaults: [answers]\nname: theirs\npath: {file}\n")
    assert study.command("hall", "recognizer=theirs,nearest_goal", "--parts", "tuesday", "--out", tmp_path / "out") == 0
    require_the_same_answers(tmp_path / "out", ["theirs", "nearest_goal"])


def test_the_command_and_the_readme_say_when_training_episodes_may_hold_answers(study, tuesday, tmp_path, capsys):
    study.ask("hall", tmp_path, "--parts", "monday")
    assert "may hold another's answers" in capsys.readouterr().err
    assert "may hold the answers" in (tmp_path / "README.md").read_text()
    assert "training.jsonl" not in (study.folder / "tuesday/README.md").read_text()


def test_the_printed_command_scores_the_answers(study, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    asked = study.ask("hall", tmp_path / "out", "--parts", "tuesday", "observe.fractions=[1.0]")
    assert "1.0" not in (tmp_path / "out/README.md").read_text()
    rows = [f"{each['id']},{max(each['candidates'], key=closeness(each).get)}" for each in asked]
    (tmp_path / "answers.csv").write_text("\n".join(["id,goal", *rows]))
    assert main([*shlex.split(capsys.readouterr().out.splitlines()[-1])[1:], "--out", "scored"]) == 0
    assert metrics_in(tmp_path / "scored")["tuesday", "plain"]["recognition/accuracy/all"] == 1


@pytest.mark.slow
def test_each_job_takes_its_own_answers_and_agrees_with_a_program_and_a_built_in(study, questions, tmp_path):
    program = f"recognizer.command=['{sys.executable}','{EXAMPLES.parent}/outside/nearest_goal.py']"
    answers, out = {each["id"]: closeness(each) for each in questions}, tmp_path / "out"
    assert study.score("hall", answers, out, recognizers="nearest_goal,answers") == 0
    require_the_same_answers(out, ["mine", "nearest_goal"])
    assert study.command("hall", "recognizer=nearest_goal,command", program, "--parts", "tuesday", "--out", out) == 0
    require_the_same_answers(out, ["command", "nearest_goal"])


@pytest.mark.slow
def test_a_part_without_answers_fails_its_queries_and_is_judged_like_the_others(
    study, questions, tuesday, tmp_path, capsys
):
    answers = {each["id"]: probabilities(each) for each in questions if each["id"] in tuesday}
    assert study.score("hall", answers, tmp_path / "out") == 0
    assert "no answer to these parts, so all their queries fail: monday." in capsys.readouterr().err
    metrics = metrics_in(tmp_path / "out")
    for condition in ("plain", "learning"):
        monday = metrics["monday", condition]
        assert monday["recognition/failures/missing"] == 2 * WALKS["monday"]
        assert (monday["recognition/accuracy/all"], monday["recognition/calibration_error"]) == (0, 1)
    assert metrics["tuesday", "plain"]["recognition/calibration_error"] < 1
    assert main(["reproduce", str(jobs_in(tmp_path / "out")["monday", "plain", "mine"])]) == 0


def test_a_chosen_part_is_scored_even_if_the_file_answers_only_others(study, questions, tuesday, tmp_path):
    answers = {each["id"]: probabilities(each) for each in questions if each["id"] not in tuesday}
    assert study.score("hall", answers, tmp_path / "out", "--parts", "tuesday") == 0
    [metrics] = metrics_in(tmp_path / "out").values()
    assert (metrics["recognition/failures/missing"], metrics["recognition/calibration_error"]) == (len(tuesday), 1)


@pytest.mark.slow
def test_with_several_people_a_question_earns_the_mean_of_their_credits(study, tuesday, tmp_path):
    rows = [f"{each},{goal},1,{person}" for each in tuesday for person, goal in zip("ABC", GOALS, strict=True)]
    (file := tmp_path / "people.csv").write_text("\n".join(["id,goal,score,person", *rows]))
    words = ["recognizer=answers", f"recognizer.path={file}", "--parts", "tuesday", "--out", tmp_path / "out"]
    assert study.command("hall", *words) == 0
    [folder] = jobs_in(tmp_path / "out").values()
    assert pd.read_parquet(folder / "recognition/queries.parquet")["credit"].to_numpy() == pytest.approx(1 / 3)
    assert "recognition/calibration_error" not in Summary.read(folder).metrics


def test_answers_to_other_parts_are_left_out_but_decide_on_probabilities(study, questions, tuesday, tmp_path):
    answers = {each["id"]: (probabilities if each["id"] in tuesday else closeness)(each) for each in questions}
    assert study.score("hall", answers, tmp_path / "out", "--parts", "tuesday") == 0
    [metrics] = metrics_in(tmp_path / "out").values()
    assert metrics["recognition/queries"] == len(tuesday)
    assert not metrics.get("recognition/failures")
    assert "recognition/calibration_error" not in metrics


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda real: {"qzv37-26iz3tykqje7": {"east": 1}},
            "'qzv37-26iz3tykqje7' is no question of hall",
        ),
        (lambda real: {f"{real[:-1]}9": {"east": 1}}, "is no question of this benchmark"),
        (lambda real: {real: {"west": 1}}, "line 2: the goal 'west' is no candidate"),
    ],
)
def test_a_wrong_row_is_refused_before_any_job_runs(study, tuesday, tmp_path, capsys, spoil, message):
    first, second, *_ = sorted(tuesday)
    answers, out = {first: {"east": 1}} | spoil(second), tmp_path / "out"
    assert study.score("hall", answers, out, "--parts", "tuesday", recognizers="nearest_goal,answers") == 1
    assert message in capsys.readouterr().err
    assert not out.exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [(["recognizer=bayes"], "runs no recognizer"), (["--out", "x"], "runs no"), (["seed=0,1"], "Give seed one value")],
)
def test_flags_that_do_not_go_with_questions_are_refused(study, tmp_path, capsys, words, message):
    assert study.command("hall", "--questions", tmp_path, *words) == 2
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_episodes_are_recorded_first_and_only_once(study, tmp_path, capsys):
    asked = study.ask("rooms", tmp_path / "questions")
    assert "2 jobs to run" in capsys.readouterr().out
    answers = {each["id"]: closeness(each) for each in asked}
    assert study.score("rooms", answers, tmp_path / "out", recognizers="nearest_goal,answers") == 0
    assert "0 jobs to run, 2 finished already" in capsys.readouterr().out
    require_the_same_answers(tmp_path / "out", ["mine", "nearest_goal"])


@given(st.lists(st.lists(st.sampled_from([-np.inf, -0.5, 0, 0.5, 0.5, 1, 1.5]), min_size=1, max_size=3), min_size=1))
def test_a_file_counts_as_probabilities_exactly_if_each_answer_does(answers):
    rows = [(str(number), "", score) for number, scores in enumerate(answers) for score in scores]
    finite = [own for scores in answers if (own := [score for score in scores if score > -np.inf])]
    expected = bool(finite) and all(are_distributions(np.array([scores]))[0] for scores in finite)
    assert _are_probabilities(pd.DataFrame(rows, columns=["id", "person", "score"])) == expected
