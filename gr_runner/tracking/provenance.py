"""Which code a run came from."""

import subprocess
from pathlib import Path


def git_state(folder: Path) -> dict[str, str]:
    """Empty outside a repository."""

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=10).stdout.strip()

    try:
        commit, branch = git("rev-parse", "HEAD", "--abbrev-ref", "HEAD").splitlines()
        return {"commit": commit, "branch": branch, "dirty": str(bool(git("status", "--porcelain", "-uno"))).lower()}
    except (OSError, ValueError, subprocess.SubprocessError):
        return {}
