import contextlib
import os
import signal

import pytest
from support import EXAMPLES, FEINT, QUICK, cli, client, mlflow_server, started, summary, wait_for

import gr_runner

ENDLESS = [*FEINT, "--config-dir", EXAMPLES, "rollout.episodes=1000000"]


def test_mlflow_holds_the_whole_run(default_run, root):
    store = client(root)
    logged = store.get_run(default_run.mlflow_run_id)
    assert (logged.info.status, logged.info.run_name) == ("FINISHED", "point_maze_obstacles-sac-seed0")
    assert logged.data.params["noise.jitter"] == "0.01" and logged.data.params["algorithm.params.gamma"] == "0.97"
    assert logged.data.tags["version.mujoco"]
    assert {name: logged.data.metrics[name] for name in default_run.metrics} == default_run.metrics
    curve = store.get_metric_history(default_run.mlflow_run_id, "eval/success_rate")
    assert len(curve) >= 2 and max(point.step for point in curve) == default_run.models[0].timesteps
    files = {
        item.path
        for folder in ("", "dataset", "figures", "model")
        for item in store.list_artifacts(logged.info.run_id, folder)
    }
    assert {
        "config.yaml",
        "dataset/preview.csv",
        "dataset/steps.parquet",
        "figures/paths.png",
        "figures/views.png",
    } <= files
    assert {"model/model.zip", "videos"} <= files


def test_a_tracking_server_is_used_and_its_death_midway_loses_no_local_results(run, tmp_path, monkeypatch):
    import mlflow

    from gr_runner.experiments.runs.run import Run

    with mlflow_server(tmp_path) as (url, server):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        whole = run(*QUICK)
        assert mlflow.MlflowClient(url).get_run(whole.mlflow_run_id).info.status == "FINISHED"
        assert list((tmp_path / "artifacts").rglob("steps.parquet"))

        def server_dies(*arguments):
            os.killpg(server.pid, signal.SIGKILL)
            server.wait()

        monkeypatch.setattr(Run, "_record_videos", server_dies)
        result = run(*QUICK)
    assert result.status == "finished" and "Logging to MLflow failed" in summary(result.directory)["warnings"][0]
    assert result.dataset_digest == whole.dataset_digest and len(gr_runner.load_dataset(result.directory)) == 6


@pytest.mark.slow
def test_eight_jobs_starting_together_on_an_empty_store(tmp_path):
    with contextlib.ExitStack() as stack:
        processes = [
            stack.enter_context(started(*QUICK, f"noise.warmup_steps={n}", f"output_root={tmp_path}")) for n in range(8)
        ]
        assert [process.wait(600) for process in processes] == [0] * 8
    experiments = [experiment for experiment in client(tmp_path).search_experiments() if experiment.name != "Default"]
    assert len(experiments) == 1
    assert [run.info.status for run in client(tmp_path).search_runs([experiments[0].experiment_id])] == ["FINISHED"] * 8


def test_a_runs_description_gives_its_cause_as_text(run, root, tmp_path, monkeypatch):
    from gr_runner.experiments.runs.run import Run

    def fail(self, *arguments):
        raise RuntimeError("``` <b>broken</b>")

    monkeypatch.setattr(Run, "_record_videos", fail)
    with pytest.raises(RuntimeError):
        run(*QUICK, f"hydra.run.dir={tmp_path}")
    run_id = summary(tmp_path)["mlflow_run_id"]
    description = client(root).get_run(run_id).data.tags["mlflow.note.content"]
    assert description == "````\nRuntimeError: ``` <b>broken</b>\n````"
    logged, own = (
        (folder / "traceback.txt").read_text() for folder in (root / "mlartifacts" / run_id / "artifacts", tmp_path)
    )
    assert ", in fail\n" in own and "".join(logged.split()) == "".join(word for word in own.split() if word.strip("~^"))
    assert max(map(len, logged.splitlines())) <= 72 < max(map(len, own.splitlines()))


def test_a_store_that_cannot_be_used_is_refused_before_a_long_recording(tmp_path):
    (tmp_path / "mlflow.db").write_text("no database")
    code, output = cli(*ENDLESS, f"output_root={tmp_path}", timeout=120)
    assert code == 2 and "cannot be opened" in output and "Traceback" not in output


def test_ctrl_c_is_recorded(root, tmp_path):
    with started(*ENDLESS, f"output_root={root}", f"hydra.run.dir={tmp_path}") as process:
        wait_for((tmp_path / "dataset").exists)
        os.killpg(process.pid, signal.SIGINT)
        process.wait(60)
    logged = client(root).get_run(summary(tmp_path)["mlflow_run_id"])
    assert logged.info.status == "KILLED" and "Stopped by a signal." in logged.data.tags["mlflow.note.content"]
    assert "traceback.txt" in [item.path for item in client(root).list_artifacts(logged.info.run_id)]
