"""The command line leaves MLflow to a process of its own."""

import json
import os
import signal
import sys

import psutil
import pytest
from support import EXAMPLES, FEINT, cli, client, started, summary, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has a courier.")

SMALL = [*FEINT, "--config-dir", EXAMPLES, "video.episodes=0"]


def test_a_command_is_tracked_whole_without_importing_mlflow(root, tmp_path):
    program = "import sys; from gr_runner.cli import main; main(); print('mlflow' in sys.modules)"
    arguments = ["-m", *SMALL, "seed=0,1", f"output_root={root}", f"hydra.sweep.dir={tmp_path}"]
    code, output = cli(*arguments, command=[sys.executable, "-c", program])
    assert code == 0 and output.endswith("False\n"), output
    facts, store = summary(tmp_path / "1"), client(root)
    logged = store.get_run(facts["mlflow_run_id"])
    assert (logged.info.status, facts["upload"]) == ("FINISHED", "complete")
    assert logged.data.tags["mlflow.parentRunId"] == json.loads((tmp_path / "sweep.json").read_text())["mlflow_run_id"]
    assert logged.data.tags["gr_runner.process"] == facts["process"]
    assert {name: logged.data.metrics[name] for name in facts["metrics"]} == facts["metrics"]
    assert store.list_artifacts(logged.info.run_id, "dataset")


def test_a_store_that_cannot_be_used_stops_a_long_recording(tmp_path):
    (tmp_path / "mlflow.db").write_text("no database")
    code, output = cli(*SMALL, "rollout.episodes=1000000", f"output_root={tmp_path}", timeout=120)
    assert code == 2 and "cannot be opened" in output and "Traceback" not in output


@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)])
def test_it_records_an_early_ctrl_c_and_never_outlives_the_command(number, root, tmp_path):
    with started(*SMALL, "rollout.episodes=1000000", f"output_root={root}", f"hydra.run.dir={tmp_path}") as process:
        wait_for((tmp_path / "dataset").exists)
        (courier,) = psutil.Process(process.pid).children()
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        process.wait(60)
        wait_for(lambda: not courier.is_running() or courier.status() == psutil.STATUS_ZOMBIE, 20)
    if number == signal.SIGINT:
        logged = client(root).get_run(summary(tmp_path)["mlflow_run_id"])
        assert logged.info.status == "KILLED" and "Stopped by a signal." in logged.data.tags["mlflow.note.content"]
        assert "traceback.txt" in [item.path for item in client(root).list_artifacts(logged.info.run_id)]


def test_if_it_dies_the_job_talks_to_mlflow_itself(root, tmp_path):
    with started(*SMALL, f"output_root={root}", f"hydra.run.dir={tmp_path}") as process:
        wait_for(psutil.Process(process.pid).children)[0].kill()
        assert process.wait(120) == 0
    assert client(root).get_run(summary(tmp_path)["mlflow_run_id"]).info.status == "FINISHED"
