"""Runs on `data.path`."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from support import EXAMPLES, FEINT, client, plan, plugin, queries_of, refusal, summary

import gr_runner
from gr_runner.cli.main import main

ODD_VIEWS = ["observe.sensor_noise=0.2", "observe.outliers=0.1", "observe.step_numbers=false", "observe.modes=[window]"]


def without_seconds(result):
    return {name: value for name, value in result.metrics.items() if "recognition/" in name and "seconds" not in name}


@pytest.mark.parametrize("recognizer", [["recognizer=graql"], ["recognizer=bayes", "recognizer.agents=2"]])
def test_the_same_settings_give_the_scores_of_the_run_that_made_the_data(recognizer, run, lava, tmp_path):
    maker = run("env=minigrid_lava", *recognizer, *ODD_VIEWS, "seed=3", "train.seed=0")
    plain = run("env=minigrid_lava", "seed=3", "train.seed=0")
    for overrides in (
        [f"data.path={maker.directory}"],
        [f"data.path={maker.mlflow_run_id}"],
        [f"data.path={plain.directory / 'dataset'}", *ODD_VIEWS, "seed=3"],
    ):
        again = run(*overrides, *recognizer)
        assert queries_of(again).equals(queries_of(maker)) and without_seconds(again) == without_seconds(maker)


@pytest.mark.slow
def test_a_sweep_records_nothing_and_is_tracked_reported_and_reproducible(lava, root, tmp_path, capsys):
    swept = ["recognizer=graql,nearest_goal", "observe.sensor_noise=0,0.5", "video.episodes=0"]
    assert (
        main(["-m", f"data.path={lava.directory}", *swept, f"output_root={root}", f"hydra.sweep.dir={tmp_path}"]) == 0
    )
    assert not list(tmp_path.rglob("steps.parquet"))
    jobs = [summary(tmp_path / str(number)) for number in range(4)]
    assert {(job["dataset_digest"], len(job["models"])) for job in jobs} == {(lava.dataset_digest, 0)}
    store = client(root)
    logged = store.get_run(jobs[1]["mlflow_run_id"])
    assert logged.data.metrics["recognition/accuracy/all"] == jobs[1]["metrics"]["recognition/accuracy/all"]
    assert (logged.data.params["env.name"], logged.data.params["observe.sensor_noise"]) == ("minigrid_lava", "0.5")
    assert "dataset" not in {item.path for item in store.list_artifacts(logged.info.run_id)}

    table = pd.read_csv(tmp_path / "report/recognition.csv").query("mode == 'all'")
    accuracy = table.set_index(["recognizer.name", "observe.sensor_noise"])["accuracy"]
    assert accuracy["graql", 0.5] == pytest.approx(jobs[1]["metrics"]["recognition/accuracy/all"])
    assert accuracy["graql", 0.5] < accuracy["graql", 0]
    assert len(pd.read_csv(tmp_path / "report/recognizer_differences.csv")) == 2

    assert main(["reproduce", str(tmp_path / "1")]) == 0 and "all scores match" in capsys.readouterr().out
    noisy, clean = (gr_runner.load_dataset(path).observations()[0] for path in (tmp_path / "1", lava.directory))
    assert np.array_equal(noisy.steps, clean.steps) and not np.array_equal(noisy.flatten(), clean.flatten())


def test_the_link_survives_a_move_and_a_reused_folder_but_never_leads_to_other_data(run, tmp_path, capsys):
    source = f"hydra.run.dir={tmp_path}/a/source"
    first = run(*FEINT, source, config_dir=EXAMPLES)
    run(f"data.path={first.directory}", "recognizer=nearest_goal", f"hydra.run.dir={tmp_path}/a/job")
    run(*FEINT, source, "seed=1", config_dir=EXAMPLES)
    job = (tmp_path / "a").rename(tmp_path / "b") / "job"
    assert gr_runner.load_dataset(job).digest == first.dataset_digest
    (tmp_path / "b/source/.earlier/1").rename(tmp_path / "elsewhere")
    assert main(["reproduce", str(job)]) == 1 and "moved or changed" in capsys.readouterr().err
    assert main(["reproduce", str(job), f"data.path={tmp_path}/b/source"]) == 1
    assert main(["reproduce", str(job), f"data.path={tmp_path}/elsewhere"]) == 0


def test_skip_finished_notices_other_data_in_the_same_place(run, tmp_path):
    scoring = [f"data.path={tmp_path}", "recognizer=nearest_goal", "skip_finished=true"]
    run(*FEINT, f"hydra.run.dir={tmp_path}", config_dir=EXAMPLES)
    first = run(*scoring)
    assert run(*scoring).directory == first.directory
    shutil.rmtree(tmp_path / "dataset")
    shutil.copytree(run(*FEINT, "actor.steps=2", config_dir=EXAMPLES).directory / "dataset", tmp_path / "dataset")
    assert run(*scoring).directory != first.directory


def test_a_users_environment_keeps_its_recipe_without_naming_its_folder_again(feints):
    stored, own = (
        plan(f"data.path={feints.directory}", "recognizer=draco"),
        plan(*FEINT, "recognizer=draco", config_dir=EXAMPLES),
    )
    assert stored.recognizer_specs[0].key == own.recognizer_specs[0].key
    assert stored.recognizer_specs[0].learning.recipe == "puck/sac"


def test_the_seed_of_a_stored_run_can_be_changed_for_the_observer_and_the_recognizer(lava):
    checked = plan(f"data.path={lava.directory}", "recognizer=graql", "seed=5")
    assert (checked.observer.seed, checked.settings.recognizer["seed"], checked.settings.train.seed) == (5, 5, 0)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["recognizer=draco"], "these are discrete"),
        (["recognizer=graql", "observe.channels=[states]"], "needs actions"),
        ([], "no effect without a recognizer"),
        (["recognizer=graql", "noise=none"], "use assume.noise"),
        (["recognizer=graql", "noise.jitter=0.5"], "made with 0.01"),
        (["recognizer=graql", "env=parking"], "made with 'minigrid_lava'"),
        (["recognizer=graql", "env.task=L5"], "use assume.goals"),
        (["recognizer=graql", "rollout.episodes=3"], "no effect with data.path"),
        (["recognizer=graql", "experiment=smoke"], "no effect with data.path"),
    ],
)
def test_what_does_not_fit_stored_episodes_is_refused(overrides, expected, lava):
    assert expected in refusal(f"data.path={lava.directory}", *overrides)


def test_a_wrong_path_is_refused_with_its_cause(lava, root, tmp_path, capsys):
    shutil.copytree(lava.directory, tmp_path / "runs/first")
    (shutil.copytree(lava.directory, tmp_path / "cut") / "dataset/steps.parquet").write_bytes(b"PAR1")
    cases = {
        tmp_path / "runs/frist": "does not exist. Did you mean 'first'",
        tmp_path / "runs": "holds several runs",
        tmp_path / "cut": "steps.parquet is damaged",
        lava.models[0].path: "such as a model",
        lava.directory / "summary.json": "holds no dataset",
        "0" * 32: "has no run",
    }
    for path, expected in cases.items():
        assert expected in refusal(f"data.path={path}", "recognizer=graql", f"output_root={root}")
    own_input = [f"data.path={tmp_path}/runs/first", "recognizer=nearest_goal", f"output_root={root}"]
    assert main([*own_input, f"hydra.run.dir={tmp_path}/runs/first"]) == 2
    assert main(["-m", *own_input, f"hydra.sweep.dir={tmp_path}/runs"]) == 2
    assert capsys.readouterr().err.count("holds the episodes that this run reads") == 2


def test_a_dataset_cannot_name_a_function_to_call(lava, tmp_path):
    folder = shutil.copytree(lava.directory / "dataset", tmp_path / "data")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["noise"] = {"_target_": "os.mkdir", "path": str(tmp_path / "marker")}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    assert "not run unasked" in refusal(f"data.path={folder}", *plugin("Constant"))
    assert not (tmp_path / "marker").exists()
