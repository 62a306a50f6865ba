"""Runs inside the test cluster: a sweep in which one job is preempted and another times out."""

import json
import subprocess
import sys
from pathlib import Path

from support import SMOKE, mlflow_server, started, wait_for

folder = Path(sys.argv[1])
OVERRIDES = [SMOKE, "video.episodes=0", "train.timesteps=9000", "train.eval.every=1000", "train.stop_at_success=null"]
OVERRIDES += ["train.checkpoint_seconds=0", "seed=0,1", "noise.jitter=0,0.1", f"output_root={folder}/outputs"]


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def release_requeued():
    """Slurm holds a requeued job back for two minutes."""
    for job in slurm("squeue", "-h", "-r", "-t", "PD", "-o", "%i").split():
        subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now"], capture_output=True)


with mlflow_server(folder) as (url, _):
    launch = ["hydra/launcher=submitit_slurm", f"tracking.uri={url}", f"hydra.sweep.dir={folder}/sweep"]
    with (folder / "sweep.log").open("w") as log, started("-m", *OVERRIDES, *launch, stdout=log) as sweep:
        wait_for(lambda: len(list(folder.glob("outputs/models/.*/checkpoint.pt"))) == 2 or sweep.poll() is not None)
        running = dict(line.split() for line in slurm("squeue", "-h", "-r", "-t", "R", "-o", "%i %N").splitlines())
        preempted, timed_out = running
        slurm("scontrol", "requeue", preempted)  # What PreemptMode=REQUEUE does to a job.
        slurm("scancel", "--signal=USR2", timed_out)  # What Slurm sends shortly before the time limit.
        wait_for(lambda: release_requeued() or sweep.poll() is not None, 900)

    import mlflow

    runs = mlflow.MlflowClient(url).search_runs(["1"])
    outcome = {
        "code": sweep.returncode,
        "nodes": sorted(running.values()),
        "statuses": sorted(run.info.status for run in runs),
    }
    (folder / "outcome.json").write_text(json.dumps(outcome))
