"""Finds the git commits that a run came from: gr_runner's, and the user's."""

import contextlib
import functools
import json
import re
import subprocess
from importlib import metadata
from pathlib import Path

from gr_runner.tools.versions import versions_of

_CHECKOUT = Path(__file__).resolve().parents[3]
_MAY_NAME_A_PROGRAM = re.compile(r"^(filter\.|core\.fsmonitor|extensions\.|remote\..*\.promisor)", re.MULTILINE)
"""The settings of a repository under which `git status` runs other programs, or reads further settings."""


def git_state(folder: Path) -> dict[str, str]:
    """The commit, the branch, and whether files have changed. Empty outside a repository.

    The repository may be a stranger's, so no program that its settings name is run.
    """

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=10).stdout.strip()

    try:
        commit, branch = git("rev-parse", "HEAD", "--abbrev-ref", "HEAD").splitlines()
        if _MAY_NAME_A_PROGRAM.search(git("config", "--local", "--includes", "--name-only", "--list")):
            return {"commit": commit, "branch": branch}
        changes = git("status", "--porcelain", "-uno", "--ignore-submodules=dirty")
        return {"commit": commit, "branch": branch, "dirty": str(bool(changes)).lower()}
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
