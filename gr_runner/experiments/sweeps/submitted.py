"""The jobs that submitit starts for a sweep. Hydra's launcher does not reveal them, but submitit's files do."""

import glob
import re
import shlex
import subprocess
import time
from pathlib import Path

import psutil

from gr_runner.tools import console

_SECONDS_BETWEEN_POLLS = 2
_ENDING = "_submitted.pkl"


class SubmittedJobs:
    """The jobs that are submitted after this object is made. An earlier sweep may have left the files of others."""

    def __init__(self, submitit_folder: str, on_slurm: bool) -> None:
        folders = re.sub("%[jtAa]", "*", glob.escape(str(Path(submitit_folder).expanduser())))
        self._pattern, self._on_slurm = f"{folders}/*{_ENDING}", on_slurm
        self._earlier = set(glob.glob(self._pattern))

    def _ids(self) -> set[str]:
        """Slurm's job ids, or under `submitit_local` process ids."""
        return {Path(path).name.removesuffix(_ENDING) for path in set(glob.glob(self._pattern)) - self._earlier}

    def wait(self) -> None:
        ids, has_warned = self._ids(), False
        while ids:
            try:
                ids &= self._alive()
            except subprocess.CalledProcessError as error:  # Slurm's controller is busy or restarting. The jobs go on.
                if not has_warned:
                    console.warn(f"squeue failed, and is asked again until it answers: {error.stderr.strip()}")
                has_warned = True
            time.sleep(_SECONDS_BETWEEN_POLLS if ids else 0)

    def _alive(self) -> set[str]:
        if self._on_slurm:
            command = ["squeue", "--all", "--array", "--noheader", "--format=%i"]
            return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
        processes = psutil.process_iter(["status"])
        return {str(process.pid) for process in processes if process.info["status"] != psutil.STATUS_ZOMBIE}

    def cancel_on_slurm(self) -> bool:
        """Returns whether all have ended."""
        if not (arrays := sorted({job.partition("_")[0] for job in self._ids()})):
            return True
        command = ["scancel", "--quiet", *arrays]
        if (result := subprocess.run(command, capture_output=True, text=True)).returncode != 0:
            console.warn(f"The jobs go on ({result.stderr.strip()}). Cancel them with: {shlex.join(command)}")
            return False
        console.say("\nThe Slurm jobs are cancelled. Waiting for them to end.")
        self.wait()
        return True
