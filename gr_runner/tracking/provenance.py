"""Which code a run came from: ours, and the user's."""

import contextlib
import functools
import json
import subprocess
from importlib import metadata
from pathlib import Path

from gr_runner.tools.versions import versions_of

_CHECKOUT = Path(__file__).resolve().parents[2]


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


@functools.cache
def our_state() -> dict[str, str]:
    """Our version, and our commit if we run from a checkout or were installed from a git address.

    An installed copy may lie inside the user's repository, whose commit is not ours.
    """
    state = {"version": versions_of(["gr-runner"]).get("gr-runner", "unknown")}
    if (_CHECKOUT / ".git").exists() and (_CHECKOUT / "conf").is_dir():
        return state | git_state(_CHECKOUT)
    with contextlib.suppress(metadata.PackageNotFoundError, KeyError):
        installed_from = json.loads(metadata.distribution("gr-runner").read_text("direct_url.json") or "{}")
        state["commit"] = installed_from["vcs_info"]["commit_id"]
    return state
