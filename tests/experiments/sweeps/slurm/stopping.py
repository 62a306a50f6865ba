"""Runs inside the test cluster: a sweep of endless jobs, two running and one waiting, that is stopped with Ctrl-C."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from support import ENVIRONMENT, mlflow_server, started, summary, wait_for

folder = Path(sys.argv[1])
(folder / "endless.py").write_text(
    "import time\n"
    "class Endless:\n"
    "    def learn_domain(self, context, goals): time.sleep(3600)\n"
    "    adapt = score = learn_domain\n"
)
# The sweep's squeue fails the first time, as it does while Slurm's controller is busy.
(folder / "bin").mkdir()
(folder / "bin/squeue").write_text(
    f'#!/bin/sh\nmkdir {folder}/asked 2>/dev/null && exit 1\nexec {shutil.which("squeue")} "$@"\n'
)
(folder / "bin/squeue").chmod(0o755)
environment = {**ENVIRONMENT, "PATH": f"{folder}/bin{os.pathsep}{os.environ['PATH']}"}

with mlflow_server(folder) as (url, _):
    arguments = ["-m", "env=minigrid_lava", "actor=planner", "seed=0,1,2", "video.episodes=0", "--config-dir", folder]
    arguments += ["recognizer.name=endless", "recognizer._target_=endless.Endless", f"output_root={folder}/outputs"]
    arguments += ["hydra/launcher=submitit_slurm", f"tracking.uri={url}", f"hydra.sweep.dir={folder}/sweep"]
    with started(*arguments, env=environment) as sweep:
        wait_for(lambda: len(list(folder.glob("sweep/*/dataset"))) == 2 or sweep.poll() is not None)
        sweep.send_signal(signal.SIGINT)
        output = sweep.communicate(timeout=180)[0]
        print(output)

jobs = [folder / "sweep" / str(number) for number in range(3)]
outcome = {
    "code": sweep.returncode,
    "warned": "squeue failed" in output,
    "queue": subprocess.run(["squeue", "-h"], capture_output=True, text=True, check=True).stdout.splitlines(),
    "statuses": [summary(job)["status"] if (job / "summary.json").exists() else None for job in jobs],
}
(folder / "outcome.json").write_text(json.dumps(outcome))
