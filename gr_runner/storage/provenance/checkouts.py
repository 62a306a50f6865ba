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
_IDENTIFYING = r"^(user\.(name|email)|remote\..*\.url)$"


def git_state(folder: Path) -> dict[str, str]:
    """The commit, the branch, and whether files have changed. Empty outside a repository.

    The repository may be a stranger's, so no program that its settings name is run.
    """
    git = functools.partial(_git, folder)
    try:
        commit, branch = git("rev-parse", "HEAD", "--abbrev-ref", "HEAD").splitlines()
        if _MAY_NAME_A_PROGRAM.search(git("config", "--local", "--includes", "--name-only", "--list")):
            return {"commit": commit, "branch": branch}
        changes = git("status", "--porcelain", "-uno", "--ignore-submodules=dirty")
        return {"commit": commit, "branch": branch, "dirty": str(bool(changes)).lower()}
    except (OSError, ValueError, subprocess.SubprocessError):
        return {}


def git_identity(folder: Path) -> list[str]:
    """The user's name and address in git, and each of the folder's remotes as OWNER/REPOSITORY."""
    try:
        lines = _git(folder if folder.is_dir() else Path(), "config", "--get-regexp", _IDENTIFYING).splitlines()
    except (OSError, subprocess.SubprocessError):
        return []
    values = (line.partition(" ")[2].removesuffix(".git") for line in lines)
    return ["/".join(re.split("[:/]", value)[-2:]) for value in values]


def _git(folder: Path, *arguments: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=10).stdout.strip()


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
