import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from support import ENVIRONMENT, SMOKE, cli, summary

SCRIPTS = Path(__file__).with_name("slurm")

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not shutil.which("slurmctld") or os.geteuid() != 0,
        reason="needs root, and slurmctld, slurmd, slurm-client, munge and iproute2",
    ),
]


def on_a_cluster(script):
    folder = Path(tempfile.mkdtemp())  # Short, because it holds a socket.
    folder.chmod(0o755)
    namespaces = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
    scenario = ["bash", SCRIPTS / "cluster.sh", folder, sys.executable, SCRIPTS / script, folder]
    code, output = cli(*scenario, command=namespaces, env=ENVIRONMENT, timeout=1200, cwd=folder)
    assert code == 0, f"{output}\nThe logs are in {folder}"
    return folder, json.loads((folder / "outcome.json").read_text())


def test_a_sweep_on_slurm_survives_preemption_and_a_timeout(run):
    folder, outcome = on_a_cluster("preempting.py")
    assert outcome == {"code": 0, "nodes": ["node1", "node2"], "statuses": ["FINISHED"] * 5 + ["KILLED"] * 2}, folder
    jobs = [summary(folder / "sweep" / str(number)) for number in range(4)]
    assert [(job["models"][0]["source"], job["models"][0]["timesteps"]) for job in jobs] == [
        ("resumed", 9000),
        ("cache", 9000),
    ] * 2
    local = run(SMOKE, "train.timesteps=9000", "train.eval.every=1000", "train.stop_at_success=null", "noise.jitter=0")
    assert local.dataset_digest == jobs[0]["dataset_digest"]
    shutil.rmtree(folder)


def test_ctrl_c_cancels_the_jobs_and_a_failing_squeue_is_asked_again():
    folder, outcome = on_a_cluster("stopping.py")
    assert outcome == {"code": 130, "warned": True, "queue": [], "statuses": ["killed", "killed", None]}, folder
    shutil.rmtree(folder)
