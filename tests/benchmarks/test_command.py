"""`gr-runner benchmark`, on a benchmark that a user has added with one file."""

import json
import shutil

import pandas as pd
import pytest
from support import REPOSITORY, client

from gr_runner.cli.main import main

NAMES = "pddl pddl_noisy pddl_online robot_paths pedestrians vr_pointing prosthesis block_words rl_agents robustness"
OWN = REPOSITORY / "examples/benchmark/hall.py"
VIEWS = ["observe.modes=[prefix]", "observe.fractions=[0.3,0.6]"]


@pytest.fixture
def conf(tmp_path):
    """A copy of the example's folder, under a name that needs quoting."""
    folder = tmp_path / "my conf, é"
    for name in ("benchmark", "tracks"):
        shutil.copytree(REPOSITORY / "examples" / name, folder / name)
    return folder


@pytest.fixture
def benchmark(conf, root, tmp_path, capsys):
    def benchmark(*words, status=0, name="hall"):
        common = ["--config-dir", str(conf), "--out", str(tmp_path / "out"), f"output_root={root}"]
        code = main(["benchmark", name, *words, *common, "hydra/launcher=basic"])
        said = "".join(capsys.readouterr())
        assert code == status, said
        return said

    return benchmark


def accuracies(folder):
    table = pd.read_csv(folder / "scoreboard.csv").query("metric == 'accuracy' and source == 'run'")
    return table.set_index(["part", "recognizer"]).value


def test_the_list_has_the_ten_benchmarks_and_the_users_own(conf, capsys):
    assert main(["benchmark", "--config-dir", str(conf)]) == 0
    assert {*NAMES.split(), "hall"} <= {line.partition(" ")[0] for line in capsys.readouterr().out.splitlines()}


def test_a_benchmark_is_a_sweep_that_resumes_reproduces_and_is_logged(benchmark, conf, root, run, tmp_path, capsys):
    out = tmp_path / "out"
    benchmark("recognizer=nearest_goal,cost_difference", "recognizer.name=same", status=2)
    benchmark("recognizer=nearest_goal")
    scores = accuracies(out)
    tracks = pd.read_csv(conf / "tracks/tracks.csv")
    tracks[tracks.subject.isin(["chen", "dara", "eli"])].to_csv(tmp_path / "later.csv", index=False)
    goals = f"data.goals='{conf}/tracks/goals.csv'"
    alone = run(f"data.path={tmp_path}/later.csv", goals, *VIEWS, "recognizer=nearest_goal")
    assert scores["visitors", "nearest_goal"] == pytest.approx(alone.metrics["recognition/accuracy/all"])
    assert scores["all", "nearest_goal"] == pytest.approx(scores.loc[["staff", "visitors"]].mean())

    assert "2 jobs to run, 2 finished already" in benchmark("recognizer=nearest_goal,mirroring")
    assert accuracies(out)["all", "nearest_goal"] == scores["all", "nearest_goal"]
    parent = json.loads((out / "sweep.json").read_text())["mlflow_run_id"]
    assert "scoreboard.html" in {each.path for each in client(root).list_artifacts(parent)}
    assert main(["reproduce", str(out)]) == 0
    assert "4 jobs" in capsys.readouterr().out

    assert main(["upload", str(out), f"output_root={tmp_path}/elsewhere"]) == 0
    store = client(tmp_path / "elsewhere")
    runs = store.search_runs([each.experiment_id for each in store.search_experiments()])
    (uploaded,) = [each.info.run_id for each in runs if each.info.run_name == "benchmark: hall"]
    assert "scoreboard.csv" in {each.path for each in store.list_artifacts(uploaded)}


def test_edited_data_are_never_given_the_old_result(benchmark, conf, tmp_path):
    benchmark("recognizer=nearest_goal", "--parts", "Staff")
    before = accuracies(tmp_path / "out")["staff", "nearest_goal"]
    tracks = pd.read_csv(conf / "tracks/tracks.csv")
    tracks[tracks.goal == "desk"].to_csv(conf / "tracks/tracks.csv", index=False)
    benchmark("recognizer=nearest_goal", "--parts", "tuning")
    assert accuracies(tmp_path / "out")["staff", "nearest_goal"] == 1 != before


def test_settings_show_in_the_names_and_a_changed_protocol_is_recorded(benchmark, tmp_path):
    benchmark("recognizer=cost_difference", "recognizer.beta=1,2", "observe.fractions=[0.9]", "--parts", "staff")
    index = json.loads((tmp_path / "out/benchmark.json").read_text())
    assert [entry["recognizer"] for entry in index["entries"]] == [f"cost_difference (beta={beta})" for beta in (1, 2)]
    assert index["changed_settings"] == ["observe.fractions=[0.9]"]
    assert "observe.fractions=[0.9]" in (tmp_path / "out/scoreboard.md").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--parts", "staf"], "Did you mean 'staff'"),
        (["recognizer=nearest_goal,graql"], "graql fits none of these parts"),
        (["recognizer=none"], "compares recognizers"),
        (["recognizer=nearest"], "Did you mean 'nearest_goal'"),
        (["observe.fraction=0.5"], "Unknown key"),
    ],
)
def test_a_mistaken_command_is_refused_before_any_job(benchmark, tmp_path, words, message):
    assert message in benchmark(*words, status=2)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("BENCHMARK =", "RECORD =", "must define BENCHMARK"),
        ("title=", "titel=", "titel"),
        ('Part("visitors")', 'Part("visitors", "a.csv")', "hall.py, line"),
        ("title=", "repository={'url': 'absent', 'commit': 40 * '0'}, title=", "no part has paths"),
        ('Part("staff"', 'Part("Test"', "rename the part 'test'"),
        ("return [Condition(", "return 1 / 0, [Condition(", "hall.py, line"),
        ("return [Condition(", "return 2 * [Condition(", "the same name"),
    ],
)
def test_a_mistake_in_the_users_file_is_named(benchmark, conf, old, new, message):
    assert old in OWN.read_text()
    (conf / "benchmark/hall.py").write_text(OWN.read_text().replace(old, new))
    assert message in benchmark("recognizer=nearest_goal", status=2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("observe.fraction=0.5", "Unknown key 'observe.fraction'"),
        ("observe.fractions=[7]", "a fraction must lie in"),
        ("seed=a", "should be a whole number"),
        ("recognizer=cost_difference,landmarks recognizer.beta=2", "With recognizer=landmarks: Unknown key"),
        ("recognizer=answers recognizer.path=absent.csv", "absent.csv is no file"),
        ("recognizer=command", "must list a program"),
        ("recognizer=command recognizer.command=[absent]", "there is no absent"),
        ("--out README.md", "README.md cannot be written"),
        ("--questions .", "would overwrite README.md"),
        ("--questions new seed=0,1", "Give seed one value"),
        # This key is refused in the default environment, but not with planning problems.
        ("recognizer=landmarks observe.missing=0.2", "is no folder of data"),
    ],
)
def test_a_mistaken_command_is_refused_before_the_data_are_sought(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "README.md").write_text("Mine.")
    assert main(["benchmark", "pddl", "--source", "absent", *words.split()]) != 0
    assert message in capsys.readouterr().err


def test_a_command_whose_jobs_all_fail_leaves_no_earlier_scoreboard(benchmark, tmp_path):
    out = tmp_path / "out"
    benchmark("recognizer=nearest_goal,nearest_goal", "--parts", "staff")
    assert len(json.loads((out / "benchmark.json").read_text())["entries"]) == 1
    benchmark("recognizer=command", "recognizer.command=[python,-c,pass]", "--parts", "staff", status=1)
    assert not list(out.glob("scoreboard.*"))
    assert [entry["recognizer"] for entry in json.loads((out / "benchmark.json").read_text())["entries"]] == ["command"]


def test_settings_for_a_misspelt_recognizer_are_pointed_out(benchmark, conf):
    (conf / "benchmark/hall.py").write_text(OWN.read_text().replace('0.6]"]', '0.6]"], without=["miroring"]'))
    assert "Did you mean 'mirroring'" in benchmark("recognizer=mirroring", "dry_run=true", "--parts", "staff")


def test_an_unknown_name_lists_the_known_ones(benchmark):
    assert "Did you mean 'hall'" in benchmark(name="hal", status=2)


def test_a_plain_sweep_does_not_take_over_a_benchmarks_folder(benchmark, root, tmp_path, capsys):
    benchmark("recognizer=nearest_goal", "--parts", "staff")
    assert main(["-m", "seed=0,1", "actor=planner", f"hydra.sweep.dir={tmp_path}/out", f"output_root={root}"]) == 2
    assert "holds a benchmark" in capsys.readouterr().err


def test_a_part_has_no_score_from_only_some_of_its_conditions(benchmark, conf, tmp_path):
    two = 'return [Condition([*files, "data.folds=2"], "labelled")] * part.is_tuning + [Condition('
    text = OWN.read_text().replace("return [Condition(", two)
    (conf / "benchmark/hall.py").write_text(text.replace('0.6]"]', '0.6]", *["data.folds=2"] * (not part.is_tuning)]'))
    assert "neighbours gets no score on staff" in benchmark("recognizer=neighbours")
    assert list(accuracies(tmp_path / "out").index.unique("part")) == ["test", "visitors"]
