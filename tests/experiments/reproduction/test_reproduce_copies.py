"""Folders that were copied away from all else, and folders from strangers."""

import json
import re
import shutil
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from support import EXAMPLES, REPOSITORY, summary

import gr_runner
from gr_runner.cli.main import main
from gr_runner.data.readers import base
from gr_runner.data.readers.tables import columns
from gr_runner.tools.files import json_digest

MAP = ["env=map", 'env.map="S....\n..#..\n....."', "env.goals=[[4,0],[4,2],[0,2]]", "actor=planner"]
SMALL = ["rollout.episodes=2", "video.episodes=0", "observe.modes=[prefix]", "observe.fractions=[0.5,1]"]
TRACKS = REPOSITORY / "examples/tracks"
MARKING = "import pathlib\npathlib.Path({mark!r}).touch()\nclass Thing:\n    score = step = start = select = None\n"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """As another process would be: in an empty folder, with none of a test's modules left."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    forget(tmp_path)


def forget(folder):
    sys.path[:] = [entry for entry in sys.path if not entry.startswith(str(folder))]
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(folder)) or name in ("kit", "copy_of"):
            del sys.modules[name]


def study_in(folder):
    """A recognizer of the user's, in a package, with a helper that it imports."""
    (folder / "kit").mkdir(parents=True)
    (folder / "recognizer").mkdir()
    (folder / "kit/sign.py").write_text("SIGN = 1\n")
    text = (EXAMPLES / "heading.py").read_text().replace("return np.array(scores)", "return SIGN * np.array(scores)")
    (folder / "kit/mine.py").write_text(
        text.replace("import numpy as np", "import numpy as np\nfrom kit.sign import SIGN")
    )
    (folder / "recognizer/mine.yaml").write_text("name: mine\n_target_: kit.mine.Heading\nwindow: 5\n")
    return folder


def own_run(tmp_path):
    places = [f"output_root={tmp_path}/out", f"hydra.run.dir={tmp_path}/out/run"]
    folder = gr_runner.run([*MAP, *SMALL, "recognizer=mine", *places], study_in(tmp_path / "study")).directory
    forget(tmp_path)
    return folder


def alone(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy_of")
    for name in ("out", "study"):
        shutil.rmtree(tmp_path / name, ignore_errors=True)
    forget(tmp_path)
    return copy


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    root = tmp_path_factory.mktemp("plain")
    return gr_runner.run([*MAP, *SMALL, "recognizer=nearest_goal", f"output_root={root}"]).directory


def test_a_copy_runs_its_saved_code_only_when_asked_and_only_as_saved(tmp_path, capsys):
    copy = alone(own_run(tmp_path), tmp_path)
    before = files_in(copy)
    assert main(["reproduce", str(copy)]) == 1
    refusal = capsys.readouterr().err
    assert all(text in refusal for text in ("--trust-code", f"{copy}/own_files/kit/mine.py", "own_files/kit/sign.py"))
    assert "kit.mine" not in sys.modules and not list((tmp_path / "work").iterdir())

    (copy / "own_files/kit/__init__.py").write_text("raise SystemExit('not listed, so never read')")
    assert main(["reproduce", str(copy), "--trust-code"]) == 0 and "all scores match" in capsys.readouterr().out
    (copy / "own_files/kit/__init__.py").unlink()
    assert files_in(copy) == before and {path.name for path in tmp_path.iterdir()} == {"work", "copy_of"}
    assert main(["reproduce", str(copy)]) == 1

    (copy / "own_files/kit/sign.py").write_text("SIGN = -1\n")
    assert main(["reproduce", str(copy), "--trust-code"]) == 1
    assert "sign.py is not what the run saved" in capsys.readouterr().err


def test_present_code_needs_no_flag_and_is_blamed_when_it_has_changed(tmp_path, capsys):
    folder = own_run(tmp_path)
    assert main(["reproduce", str(folder)]) == 0
    (tmp_path / "study/kit/sign.py").write_text("SIGN = -1  # Reversed.\n")
    forget(tmp_path)
    assert main(["reproduce", str(folder)]) == 1
    assert "differs from what the run saved: kit/sign.py." in capsys.readouterr().out
    assert main(["reproduce", str(folder), "--trust-code"]) == 0
    forget(tmp_path)
    shutil.rmtree(tmp_path / "study")
    assert main(["reproduce", str(folder), "--config-dir", str(study_in(tmp_path / "moved"))]) == 0


def test_a_file_that_the_class_reads_is_blamed_when_it_has_changed(tmp_path, capsys):
    sign = study_in(tmp_path / "study") / "sign.txt"
    sign.write_text("1")
    (tmp_path / "study/kit/sign.py").write_text(
        f"import pathlib\nSIGN = int(pathlib.Path({str(sign)!r}).read_text())\n"
    )
    folder = gr_runner.run([*MAP, *SMALL, "recognizer=mine"], tmp_path / "study").directory
    sign.write_text("-1")
    forget(tmp_path)
    assert main(["reproduce", str(folder)]) == 1 and re.search("changed: .*sign.txt", capsys.readouterr().out)


def test_a_module_that_was_left_out_for_its_secret_is_asked_for(tmp_path, capsys):
    (study_in(tmp_path / "study") / "kit/sign.py").write_text(
        "SIGN, STORE = 1, 'postgresql://me:hunter2@localhost/db'\n"
    )
    folder = gr_runner.run(
        [*MAP, *SMALL, "recognizer=mine", f"output_root={tmp_path}/out"], tmp_path / "study"
    ).directory
    mine = shutil.copytree(tmp_path / "study", tmp_path / "mine")
    copy = alone(folder, tmp_path)
    assert main(["reproduce", str(copy), "--trust-code"]) == 1 and "needs kit/sign.py" in capsys.readouterr().err
    assert main(["reproduce", str(copy), "--config-dir", str(mine)]) == 0


def test_a_library_function_that_the_users_own_option_names_needs_no_flag(tmp_path):
    (tmp_path / "study/env").mkdir(parents=True)
    (tmp_path / "study/env/notes.yaml").write_text("wrappers: [copy.copy]  # Never os.system\n")
    overrides = [*MAP, *SMALL, "env.wrappers=[copy.copy]", f"output_root={tmp_path}/out"]
    folder = gr_runner.run(overrides, tmp_path / "study").directory
    assert main(["reproduce", str(folder)]) == 0
    assert main(["reproduce", str(alone(folder, tmp_path))]) == 1


def hostile_changes(mark):
    touch = {"_target_": "subprocess.run", "args": ["touch", mark]}
    gym = {"_target_": "gr_runner.envs.gym_domain.GymDomain"}
    return {
        "a function": {"noise": touch},
        "through a module of ours": {
            "noise": {**touch, "_target_": "gr_runner.storage.provenance.checkouts.subprocess.run"}
        },
        "a class with the right method": {"noise": {"_target_": "threading.Thread"}},
        "an assumed noise": {"assume": {"noise": touch}},
        "a callback": {"train": {"callbacks": [touch]}},
        "a mode": {"observe": {"modes": ["x"], "own_modes": {"x": touch}}},
        "a wrapper": {"env": {"wrappers": ["builtins.print"]}},
        "a module before an id": {"env": {**gym, "id": "this:Pendulum-v1"}},
        "its own module before an id": {"env": {**gym, "id": "marking:Pendulum-v1"}},
        "a class in arguments": {"env": {"kwargs": {"config": {"other_vehicles_type": "os.system"}}}},
        "a policy": {"algorithm": {"params": {"policy": "marking.Thing"}}},
        "a network in text": {"algorithm": {"params": {"policy_kwargs": "dict(activation_fn=marking.Thing)"}}},
        "its own class": {"recognizer": {"_target_": "marking.Thing"}},
        "through the folder above": {"recognizer": {"_target_": "copy_of.own_files.marking.Thing"}},
    }


@pytest.mark.parametrize("case", hostile_changes(""))
def test_a_strangers_folder_runs_nothing_that_it_holds_or_names(case, plain, tmp_path, capsys):
    copy, mark = shutil.copytree(plain, tmp_path / "copy_of"), tmp_path / "mark"
    (copy / "own_files").mkdir(exist_ok=True)
    (copy / "own_files/marking.py").write_text(MARKING.format(mark=str(mark)))
    shutil.copytree(copy, tmp_path / "sibling")
    own = copy / "own_files"
    for config_dir in (own, "../copy_of/own_files", "/proc/self/cwd/..", tmp_path, tmp_path / "sibling/own_files"):

        def change(record, config_dir=str(config_dir)):
            record.update(config_dir=config_dir, data_config_dir=config_dir)
            for section, values in hostile_changes(str(mark))[case].items():
                record["config"][section].update(values)

        edit(copy / "record.json", change)
        assert main(["reproduce", str(copy)]) == 1 and "not run unasked" in capsys.readouterr().err
    assert not mark.exists() and "this" not in sys.modules


def test_the_files_of_a_linked_dataset_run_nothing_either(plain, tmp_path, capsys):
    source = shutil.copytree(plain, tmp_path / "source")
    folder = gr_runner.run([f"data.path={source}", "recognizer=nearest_goal", "video.episodes=0"]).directory
    edit(source / "dataset/manifest.json", lambda manifest: manifest["environment"].update(wrappers=["this.Thing"]))
    assert main(["reproduce", str(folder)]) == 1 and "this.Thing" in capsys.readouterr().err
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("file", "change", "finding"),
    [
        ("record.json", lambda record: record["config"].update(recognizer={"name": "none"}), "names no recognizer"),
        ("summary.json", lambda facts: facts["metrics"].update({"recognition/convergence/all": 7}), "convergence/all"),
        ("summary.json", lambda facts: facts["metrics"].update({"rollout/mean_length": 7}), "mean_length was 7"),
        ("summary.json", lambda facts: facts["metrics"].update({"recognition/made_up": 1}), "is now absent"),
        ("recognition/results.json", lambda facts: facts["confusion"]["prefix/50"][0].append(7), "confusion"),
        ("summary.json", lambda facts: facts["metrics"].update({"recognition/seconds/query": 7}), "Identical"),
    ],
)
def test_every_result_but_a_timing_is_compared(file, change, finding, plain, tmp_path, capsys):
    copy = shutil.copytree(plain, tmp_path / "copy_of")
    edit(copy / file, change)
    assert main(["reproduce", str(copy)]) == (finding != "Identical") and finding in capsys.readouterr().out


@pytest.mark.parametrize(("factor", "verdict"), [(1 + 1e-15, "Identical"), (1 + 1e-7, "Different")])
def test_a_mean_may_differ_by_its_rounding_and_a_score_may_not(factor, verdict, plain, tmp_path, capsys):
    copy, name = shutil.copytree(plain, tmp_path / "copy_of"), "recognition/accuracy/all"
    edit(copy / "summary.json", lambda facts: facts["metrics"].update({name: facts["metrics"][name] * factor}))
    assert main(["reproduce", str(copy)]) == (verdict == "Different") and verdict in capsys.readouterr().out

    queries = pq.read_table(file := copy / "recognition/queries.parquet")
    column = next(name for name in queries.column_names if name.startswith("score."))
    nudged = np.nextafter(queries[column].to_numpy(), np.inf)
    pq.write_table(queries.set_column(queries.column_names.index(column), column, [nudged]), file)
    assert main(["reproduce", str(copy)]) == 1 and f"{column} in queries.parquet" in capsys.readouterr().out


def test_a_metric_that_an_earlier_release_estimated_is_named_as_not_compared(plain, tmp_path, capsys):
    copy = shutil.copytree(plain, tmp_path / "copy_of")
    edit(copy / "recognition/results.json", lambda results: results.update(format_version=1))
    assert main(["reproduce", str(copy)]) == 0 and "Not compared" not in capsys.readouterr().out
    edit(copy / "summary.json", lambda facts: facts["metrics"].update({"recognition/convergence/all": 0.38}))
    assert main(["reproduce", str(copy)]) == 0 and "by another method: convergence." in capsys.readouterr().out


def test_a_key_without_effect_stops_a_new_run_and_no_stored_one(tmp_path, capsys):
    learning = [*MAP[:-1], "actor=agent", *SMALL]
    folder, idle = gr_runner.run(learning).directory, "train.her.n_sampled_goal=8"
    assert main([*learning, idle]) == 2 and "has no effect" in capsys.readouterr().err
    edit(folder / "record.json", lambda record: record["overrides"].append(idle))
    edit(folder / "record.json", lambda record: record["config"]["train"]["her"].update(n_sampled_goal=8))
    assert main(["reproduce", str(folder)]) == 0


@pytest.mark.parametrize("is_small", [True, False])
def test_small_tables_travel_with_the_run_and_a_large_one_is_asked_for(is_small, tmp_path, monkeypatch, capsys):
    if not is_small:
        monkeypatch.setattr("gr_runner.experiments.runs.record.LARGEST_KEPT_DATASET", 100)
    study = shutil.copytree(TRACKS, tmp_path / "study")
    tables = [f"data.path={study}/tracks.csv", f"data.goals={study}/goals.csv", f"env.map={study}/hall.map"]
    folder = gr_runner.run([*tables, "recognizer=nearest_goal", "video.episodes=0", f"output_root={tmp_path}/out"])
    copy = alone(folder.directory, tmp_path)
    if not is_small:
        assert main(["reproduce", str(copy)]) != 0 and "new place as data.path" in capsys.readouterr().err
    assert main(["reproduce", str(copy), *[f"data.path={TRACKS}/tracks.csv"] * (not is_small)]) == 0


def test_a_run_of_release_0_2_is_repeated_on_what_it_imported(tmp_path, monkeypatch, capsys):
    """That release ignored a column `participant`, and named an import's folder without the notation."""
    text = (TRACKS / "tracks.csv").read_text()
    (tmp_path / "tracks.csv").write_text(text.replace("subject", "participant"))
    tables = [f"data.path={tmp_path}/tracks.csv", f"data.goals={TRACKS}/goals.csv", f"output_root={tmp_path}/out"]
    later = ("time_format", "decimal", "file")
    with monkeypatch.context() as earlier:
        earlier.setitem(columns._USUAL_HEADINGS, "subject", "")
        earlier.setattr(base, "_IMPORT_VERSION", 1)
        earlier.setattr(base, "json_digest", lambda key: json_digest({k: key[k] for k in key if k not in later}))
        folder = gr_runner.run([*tables, "recognizer=nearest_goal", "video.episodes=0"]).directory
    edit(folder / "record.json", lambda record: record.pop("kept_imports"))
    assert main(["reproduce", str(folder)]) == 0
    assert "may read the data differently" in capsys.readouterr().out


def test_each_missing_input_is_named_with_its_key(plain, tmp_path, capsys):
    root = f"output_root={tmp_path}/out"
    scored = shutil.copytree(plain, tmp_path / "out/scored")
    training = gr_runner.run([*MAP, *SMALL, "actor.temperature=1", "seed=5", root, f"hydra.run.dir={tmp_path}/out/a"])
    inputs = [f"data.path={scored}", f"data.train={training.directory}", f"hydra.run.dir={tmp_path}/out/job"]
    gr_runner.run([*inputs, "recognizer=neighbours", "video.episodes=0", root])
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    assert main(["reproduce", str(moved / "job")]) == 0
    copy = alone(moved / "job", tmp_path)
    assert main(["reproduce", str(copy)]) == 1
    refusal = capsys.readouterr().err
    assert "new place as data.path=" in refusal and "new place as data.train=" in refusal
    assert main(["reproduce", str(copy), f"data.path={moved}/scored", f"data.train={moved}/a"]) == 0


def test_a_new_place_for_an_input_that_the_run_never_had_is_refused(plain, capsys):
    assert main(["reproduce", str(plain), "model.path=other.zip"]) == 1
    assert "had no model.path" in capsys.readouterr().err


def test_a_reproduction_keeps_the_keys_that_label_the_run_in_a_report(plain, tmp_path):
    assert main(["reproduce", str(plain), f"output_root={tmp_path}"]) == 0
    (new,) = tmp_path.glob("reproductions/*/record.json")
    assert json.loads(new.read_text())["stated"] == json.loads((plain / "record.json").read_text())["stated"] != []


def sweep(tmp_path, *overrides, name="sweep"):
    places = [f"output_root={tmp_path}/out", f"hydra.sweep.dir={tmp_path}/out/{name}"]
    main(["-m", *MAP, *SMALL, *overrides, *places, "--config-dir", str(tmp_path / "study")])
    forget(tmp_path)
    return tmp_path / "out" / name


def lines_of(capsys):
    output = capsys.readouterr().out
    return [line.split("  ")[1] for line in output.splitlines() if line[:1].isdigit()], output


@pytest.mark.slow
def test_a_sweep_by_its_id_and_as_a_copy(tmp_path, capsys):
    study_in(tmp_path / "study")
    folder = sweep(tmp_path, "recognizer=nearest_goal,mine", "seed=0,1")
    by_id = [
        "reproduce",
        json.loads((folder / "sweep.json").read_text())["mlflow_run_id"],
        f"output_root={folder.parent}",
    ]
    capsys.readouterr()
    assert main(by_id) == 0 and lines_of(capsys)[0] == ["identical"] * 4
    assert not list((tmp_path / "out/reproductions").iterdir())
    away = folder.rename(tmp_path / "away")
    assert main(by_id) == 0 and lines_of(capsys)[0] == ["identical"] * 4

    copy = alone(away, tmp_path)
    assert main(["reproduce", str(copy)]) == 1
    statuses, output = lines_of(capsys)
    assert statuses == ["identical"] * 2 + ["not checked"] * 2 and output.count("own_files/kit/mine.py") == 1
    assert main(["reproduce", str(copy), "--trust-code"]) == 0 and len(lines_of(capsys)[1].splitlines()) == 7

    edit(copy / "1/summary.json", lambda facts: facts["metrics"].update({"recognition/accuracy/all": 0.01}))
    (copy / "0/record.json").write_text("{")
    edit(copy / "2/summary.json", lambda facts: facts.update(status="failed", error="It broke."))
    assert main(["reproduce", str(copy), "--trust-code"]) == 1
    statuses, output = lines_of(capsys)
    assert statuses == ["not checked", "different", "never finished", "identical"] and "It broke." in output
    (kept,) = (tmp_path / "work/outputs/reproductions").iterdir()
    assert str(kept) in output and summary(kept)["status"] == "finished"


@pytest.mark.slow
def test_skipped_and_refused_jobs_are_accounted_for_and_each_job_gets_its_own_code(tmp_path, capsys):
    study_in(tmp_path / "study")
    first = sweep(tmp_path, "recognizer=mine", "seed=0", name="first")
    second = sweep(tmp_path, "recognizer=mine", "seed=0,1,-1", "skip_finished=true", name="second")
    capsys.readouterr()
    assert main(["reproduce", str(second)]) == 1
    statuses, output = lines_of(capsys)
    assert statuses == ["identical", "identical", "never finished"] and f"read from {first}/0" in output

    (tmp_path / "study/kit/sign.py").write_text("SIGN = -1  # Reversed.\n")
    forget(tmp_path)
    shutil.rmtree(second / "1")
    (sweep(tmp_path, "recognizer=mine", "seed=1", name="third") / "0").rename(second / "1")
    capsys.readouterr()
    assert main(["reproduce", str(second), "--trust-code"]) == 1 and lines_of(capsys)[0][:2] == ["identical"] * 2
    assert main(["reproduce", str(alone(second, tmp_path)), "--trust-code"]) == 1
    assert lines_of(capsys)[0] == ["missing", "identical", "never finished"]
