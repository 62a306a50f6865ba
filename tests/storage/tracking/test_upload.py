"""Outages, and `gr-runner upload`."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from support import EXAMPLES, FEINT, QUICK, client, mlflow_server, summary

import gr_runner
from gr_runner.cli.main import main
from gr_runner.experiments.runs.run import Run
from gr_runner.storage.layout import RunFolder
from gr_runner.storage.tracking.mlflow_run import safe_name


def contents(store, run_id):
    def files(folder):
        for item in store.list_artifacts(run_id, folder):
            yield from files(item.path) if item.is_dir else [item.path]

    run = store.get_run(run_id)
    history = {
        name: sorted((p.step, p.value) for p in store.get_metric_history(run_id, name)) for name in run.data.metrics
    }
    return run.info.status, run.data.tags["gr_runner.upload"], run.data.params, history, sorted(files(""))


def test_an_upload_gives_another_store_all_that_the_first_one_got_and_only_once(lava, root, tmp_path, capsys):
    for _ in range(2):
        assert main(["upload", str(lava.directory), f"output_root={tmp_path}"]) == 0
    assert "complete already" in capsys.readouterr().out
    (copy,) = client(tmp_path).search_runs(["1"])
    assert contents(client(tmp_path), copy.info.run_id) == contents(client(root), lava.mlflow_run_id)
    assert summary(lava.directory)["mlflow_run_id"] == lava.mlflow_run_id


def test_a_failed_upload_of_files_keeps_the_metrics_says_so_and_is_completed(run, root, tmp_path, capsys):
    (blocked := tmp_path / "artifacts").touch()
    store = client(root)
    store.create_experiment(tmp_path.name, blocked.as_uri())
    result = run(*QUICK, f"tracking.experiment={tmp_path.name}")
    logged = store.get_run(result.mlflow_run_id)
    assert (result.status, summary(result.directory)["upload"], logged.info.status) == (
        "finished",
        "incomplete",
        "FAILED",
    )
    assert logged.data.metrics["rollout/mean_return"] == result.metrics["rollout/mean_return"]
    assert (
        "gr-runner upload" in logged.data.tags["mlflow.note.content"] and "gr-runner upload" in capsys.readouterr().err
    )

    assert main(["upload", str(result.directory)]) == 1
    blocked.unlink()
    assert main(["upload", str(result.directory)]) == 0
    status, upload, _, history, files = contents(store, result.mlflow_run_id)
    assert (status, upload, summary(result.directory)["upload"]) == ("FINISHED", "complete", "complete")
    assert len(history["rollout/mean_return"]) == 1 and {"dataset/steps.parquet", "model/model.zip"} <= set(files)
    assert not {"mlflow.note.content", "gr_runner.error"} & set(store.get_run(result.mlflow_run_id).data.tags)


@pytest.mark.slow
def test_a_server_that_hangs_costs_one_wait_and_its_password_reaches_no_file(root, tmp_path, monkeypatch, capsys):
    import mlflow

    with mlflow_server(tmp_path) as (url, server):
        address, store = url.replace("//", "//me:hunter2@"), mlflow.MlflowClient(url)
        (tmp_path / "own/experiment").mkdir(parents=True)
        (tmp_path / "own/experiment/mine.yaml").write_text(
            f"defaults: [smoke, _self_]\ntracking: {{uri: '{address}'}}\n"
        )
        arguments = [
            *QUICK[1:],
            "experiment=mine",
            "--config-dir",
            str(tmp_path / "own"),
            f"output_root={tmp_path}/out",
        ]
        assert main([*arguments, f"tracking.uri={address}"]) == 0

        def server_hangs(*arguments):
            os.killpg(server.pid, signal.SIGSTOP)
            monkeypatch.setenv("GR_RUNNER_TRACKING_TIMEOUT", "0.5")

        monkeypatch.setattr(Run, "_record_videos", server_hangs)
        assert main(["-m", *arguments, "noise.jitter=0,0.1", f"hydra.sweep.dir={tmp_path}/out/sweep"]) == 0
        os.killpg(server.pid, signal.SIGCONT)
        monkeypatch.undo()
        first, second = (summary(tmp_path / f"out/sweep/{number}") for number in range(2))
        assert ["no answer" in warning for warning in first["warnings"]] == [True, False]
        assert (second["status"], second["mlflow_run_id"]) == ("finished", None)

        store.set_tag(first["mlflow_run_id"], "gr_runner.process", f"{os.uname().nodename} {os.getpid()} 0")  # Dead.
        assert main(arguments) == 0
        assert contents(store, first["mlflow_run_id"])[:2] == ("FAILED", "incomplete")

        monkeypatch.delenv("GR_RUNNER_SECRETS")
        assert main(["upload", f"{tmp_path}/out/sweep"]) == 2
        assert main(["upload", f"{tmp_path}/out/sweep", f"tracking.uri={address}"]) == 0
        parent = json.loads((tmp_path / "out/sweep/sweep.json").read_text())["mlflow_run_id"]
        children = store.search_runs(["1"], f"tags.mlflow.parentRunId = '{parent}'")
        assert [run.info.status for run in (*children, store.get_run(parent))] == ["FINISHED"] * 3
        assert "report/report.html" in contents(store, parent)[-1]
    output = capsys.readouterr()
    assert "is not stored" in output.err and "hunter2" not in output.out + output.err
    written = [path for path in tmp_path.rglob("*") if path.is_file() and path != tmp_path / "own/experiment/mine.yaml"]
    assert [path for path in written if b"hunter2" in path.read_bytes()] == []


def test_long_names_fit_and_stay_distinct(run, root):
    result = run("env=bit_flipping", "env.bits=130", *QUICK[:3], "train.timesteps=10", f"tracking.run_name={'n' * 300}")
    logged = client(root).get_run(result.mlflow_run_id)
    assert len(logged.info.run_name) == 250
    assert {name: logged.data.metrics[safe_name(name)] for name in result.metrics} == result.metrics
    assert len(set(map(safe_name, result.metrics))) == len(result.metrics) and max(map(len, logged.data.metrics)) == 250


def test_a_relative_store_stays_where_the_command_was_given(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = [*FEINT, "hydra.job.chdir=true", "tracking.uri=sqlite:///my.db", "video.episodes=0"]
    assert main([*arguments, "--config-dir", str(EXAMPLES)]) == 0
    assert list(tmp_path.rglob("my.db")) == [tmp_path / "my.db"]


def test_a_store_that_will_not_make_the_experiment_is_quoted(run, monkeypatch):
    import mlflow

    def refuse(*arguments):
        raise mlflow.exceptions.MlflowException("403: Permission denied")

    monkeypatch.setattr(mlflow.MlflowClient, "create_experiment", refuse)
    with pytest.raises(gr_runner.UserError, match="403: Permission denied"):
        run(*QUICK, "tracking.experiment=forbidden")


def test_every_file_that_a_run_writes_is_known_as_its_own(run, default_run):
    tracks = [
        f"data.{key}={EXAMPLES.parent}/tracks/{name}.csv" for key, name in (("path", "tracks"), ("goals", "goals"))
    ]
    scored = [run(*episodes, "recognizer=heading", config_dir=EXAMPLES) for episodes in (FEINT, tracks)]
    for folder in (result.directory for result in scored):
        written = {path for path in folder.rglob("[!.]*") if path.is_file() and path.parent.name != ".hydra"}
        assert set(RunFolder(folder).written_files()) == written
    assert set(default_run.directory.glob("videos/*")) <= set(RunFolder(default_run.directory).written_files())


def test_a_users_files_in_a_run_or_its_model_stay_on_the_machine(lava, root, tmp_path):
    folder = shutil.copytree(lava.directory, tmp_path / "out/runs/mine", ignore=shutil.ignore_patterns("scores"))
    facts, record = summary(folder), json.loads((folder / "record.json").read_text())
    for model in facts["models"]:
        model["path"] = str(shutil.copytree(model["path"], tmp_path / "out/models" / model["key"]))
    (private := tmp_path / "private.txt").write_text("private")
    names = ["notes.txt", "dataset/people.csv", "figures/accuracy.png", "videos/holiday.webm", "own_files/key.py"]
    for path in (*(folder / name for name in names), Path(facts["models"][0]["path"], "notes.txt")):
        path.parent.mkdir(exist_ok=True)
        shutil.copy(private, path)
    (folder / "traceback.txt").symlink_to(private)
    facts["models"].append({**facts["models"][0], "files": [str(private)]})
    (folder / "summary.json").write_text(json.dumps(facts))
    (folder / "record.json").write_text(json.dumps(record | {"own_files": {"../../../../private.txt": ""}}))

    assert main(["upload", str(folder), f"output_root={tmp_path}/other"]) == 0
    (copy,) = client(tmp_path / "other").search_runs(["1"])
    assert contents(client(tmp_path / "other"), copy.info.run_id)[-1] == contents(client(root), lava.mlflow_run_id)[-1]


@pytest.mark.parametrize(("key", "code"), [("sk-hunter2hunter2", 1), ("${oc.env:MY_API_KEY}", 0)])
def test_a_run_that_stored_a_secret_is_not_uploaded(key, code, feints, tmp_path, capsys):
    folder = shutil.copytree(feints.directory, tmp_path / "run")
    record = json.loads((folder / "record.json").read_text())
    record["config"]["actor"]["api_key"] = key
    (folder / "record.json").write_text(json.dumps(record))
    assert main(["upload", str(folder), f"output_root={tmp_path}/out"]) == code
    assert ("the secret of actor.api_key" in capsys.readouterr().err) == (code == 1)
    assert (tmp_path / "out/mlflow.db").exists() == (code == 0)


def test_an_upload_follows_a_recorded_address_only_if_the_user_has_used_it(run, tmp_path, capsys):
    own = run(*FEINT, f"tracking.uri=sqlite:///{tmp_path}/own.db", config_dir=EXAMPLES)
    assert main(["upload", str(own.directory)]) == 0 and "complete already" in capsys.readouterr().out

    received, theirs = shutil.copytree(own.directory, tmp_path / "received"), f"sqlite:///{tmp_path}/theirs.db"
    record = json.loads((received / "record.json").read_text())
    record["config"]["tracking"]["uri"] = theirs
    (received / "record.json").write_text(json.dumps(record))
    assert main(["upload", str(received)]) == 2
    assert "no run of yours" in capsys.readouterr().err and not (tmp_path / "theirs.db").exists()
    assert main(["upload", str(received), f"tracking.uri={theirs}"]) == 0 and (tmp_path / "theirs.db").exists()
