"""Downloads some paths of one commit with the `git` program, and hashes the files on a disk as git does.

Nothing is checked out. Files are copied from git's objects, so no hook, filter or rule for line ends touches them.
"""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from gr_runner.benchmarks.record import Repository
from gr_runner.errors import UserError
from gr_runner.tools import console
from gr_runner.tools.files import reading
from gr_runner.tools.progress import Progress
from gr_runner.tools.secrets import masked

_REMOTE = "benchmark"
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "maintenance.auto=false",
    "gc.auto=0",
    "protocol.version=2",
    "fetch.negotiationAlgorithm=noop",  # Or the server would hold back the files of a commit that is here already.
    "fetch.unpackLimit=1",
    "http.lowSpeedLimit=1",  # Give up on a connection that has brought less than a byte a second for a minute.
    "http.lowSpeedTime=60",
)
_ENVIRONMENT = {
    "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "LC_ALL": "C",  # Git's messages are matched below, so they must be in English.
}
_VARIABLES_OF_A_CHECKOUT = ("GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_INDEX_FILE")
_LOCAL_SERVER = "git -c uploadpack.allowFilter=true upload-pack"
"""A repository on disk filters only if told to, and one that lacks some files cannot be fetched from otherwise."""
_PROGRESS = re.compile(r"(?:remote: )?[A-Z][a-z ]+: +\d")
_SERVES_ONLY_WHOLE_BRANCHES = re.compile("unadvertised object|does not support shallow")
_LACKS_THE_OBJECT = re.compile("not our ref|not a tree object|bad object|couldn't find remote ref")
_STRAY_NAMES = ("Thumbs.db", "desktop.ini", "__MACOSX", "__pycache__")

Hashes = Mapping[str, str]
"""Git's hash of each file under a path, by the file's name relative to that path. A lone file is named `.`."""


class _GitError(Exception):
    """Git ended with an error. The message is what git said."""


def download(repository: Repository, url: str, paths: Sequence[str], scratch: Path) -> dict[str, Hashes]:
    """Fetch the paths of the repository's commit from `url` into `scratch/files`. Returns their hashes."""
    advice = (
        f"To get the data in another way, clone {repository.url} elsewhere, run `git checkout {repository.commit}` "
        "in the clone, copy it here, and add `--source FOLDER`."
    )
    if url.startswith("-") or re.match(r"[\w+.-]*::", url):
        raise UserError(masked(f"{url} is no address of a git repository. Give one by https, http, ssh, git or file."))
    if shutil.which("git") is None:
        raise UserError(masked(f"The data are fetched with git, which is not on the PATH. Install git.\n{advice}"))
    console.say(f"Fetching {console.counted(len(paths), 'path')} of commit {repository.commit[:8]} from {url}")
    try:
        try:
            return _Clone(url, scratch, "partial").download(repository.commit, paths, is_partial=True)
        except _GitError as error:
            if not _SERVES_ONLY_WHOLE_BRANCHES.search(str(error)):
                raise
        console.say("The server does not give single commits, so its whole history is fetched.")
        return _Clone(url, scratch, "whole").download(repository.commit, paths, is_partial=False)
    except _GitError as error:
        problem = f"{url} could not be fetched. Check the address and the network."
        if _LACKS_THE_OBJECT.search(str(error)):
            problem = f"{url} does not have the commit {repository.commit}, or lacks some of its files."
        raise UserError(masked(f"{problem} Git says:\n{error}\n{advice}")) from None


class _Clone:
    """A bare repository that lasts for one download. The address is never written to it, as it may hold a password."""

    def __init__(self, url: str, scratch: Path, name: str) -> None:
        self._scratch = scratch
        self._settings = [*_SETTINGS, f"remote.{_REMOTE}.url={url}"]
        if re.match(r"https?://[^/]*:[^/]*@", url):
            self._settings.append("credential.helper=")  # A helper would store the password.
        inherited = {name: value for name, value in os.environ.items() if name not in _VARIABLES_OF_A_CHECKOUT}
        self._environment = {**inherited, **_ENVIRONMENT, "GIT_DIR": str(scratch / name), "GIT_DEFAULT_HASH": "sha1"}

    def download(self, commit: str, paths: Sequence[str], is_partial: bool) -> dict[str, Hashes]:
        self._git("init", "--bare", "--template=")
        address = os.fsdecode(self._git("ls-remote", "--get-url", _REMOTE).read_bytes().strip())
        if address.startswith("file://") or os.path.isdir(address):
            self._settings.append(f"remote.{_REMOTE}.uploadpack={_LOCAL_SERVER}")
        fetch = ["fetch", _REMOTE, "--progress", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"]
        self._git(*fetch, *(["--depth=1", "--filter=blob:none", commit] if is_partial else ["refs/*:refs/fetched/*"]))
        files = self._files(commit, paths)
        hashes = {path: hashes_in_commit(files, path) for path in paths}
        if missing := [path for path in paths if not hashes[path]]:
            raise UserError(f"The commit {commit} has no files at {missing[0]}. Correct the paths of the benchmark.")
        blobs = {Path(path, name): blob for path in paths for name, blob in hashes[path].items()}
        if is_partial:  # Git asks only for those that it lacks. A server without filters has sent all already.
            self._git(*fetch, "--filter=blob:none", "--stdin", lines=sorted(set(blobs.values())))
        self._write(blobs)
        return hashes

    def _files(self, commit: str, paths: Sequence[str]) -> Hashes:
        """The commit's ordinary files."""
        files, others = dict[str, str](), dict[str, str]()
        for entry in self._git("ls-tree", "-r", "-z", commit).read_bytes().split(b"\0")[:-1]:
            mode, _, blob, name = re.split("[ \t]", os.fsdecode(entry), maxsplit=3)
            (files if mode.startswith("100") else others)[name] = blob
        for link in (Path(path, name) for path in paths for name in hashes_in_commit(others, path)):
            console.warn(f"{link} is left out, since it is a link or a submodule.")
        return files

    def _write(self, blobs: Mapping[Path, str]) -> None:
        folder = (self._scratch / "files").resolve()
        with self._git("cat-file", "--batch", lines=list(blobs.values())).open("rb") as contents:
            for name in blobs:
                *_, size = contents.readline().split()
                target = (folder / name).resolve()
                if not size.isdigit() or not target.is_relative_to(folder):
                    raise _GitError(f"bad object {name}")
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(contents.read(int(size)))
                contents.readline()

    def _git(self, *arguments: str, lines: Sequence[str] = ()) -> Path:
        """Run git on these lines of input, and show its progress. Returns the file that holds its output."""
        request, reply, said = self._scratch / "input", self._scratch / "output", []
        request.write_bytes("".join(f"{line}\n" for line in lines).encode())
        command = ["git", *(word for setting in self._settings for word in ("-c", setting)), *arguments]
        with (
            request.open("rb") as stdin,
            reply.open("wb") as stdout,
            Progress(bar_format="{desc}") as bar,
            subprocess.Popen(
                command,
                stdin=stdin,
                stdout=stdout,
                stderr=subprocess.PIPE,
                env=self._environment,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,  # Without a terminal, ssh cannot ask for a password.
            ) as process,
        ):
            try:
                for line in filter(None, map(str.strip, process.stderr or ())):
                    if _PROGRESS.match(line):
                        bar.set_description_str(line)
                    else:
                        said.append(f"  {line}")
                if process.wait():
                    raise _GitError("\n".join(said))
            finally:
                process.terminate()  # Ctrl-C does not reach another session.
        return reply


def _is_stray(name: str) -> bool:
    """Whether a file or folder is hidden, or of a kind that file managers and Python leave behind."""
    return name.startswith(".") or name in _STRAY_NAMES


def hashes_on_disk(path: Path) -> Hashes:
    """Empty if there is no such path. Links are followed, since a reader would follow them too."""
    files = [path]
    for folder, children, names in os.walk(path, followlinks=True):
        children[:] = [name for name in children if not _is_stray(name)]
        files += [Path(folder, name) for name in names if not _is_stray(name)]
    return {file.relative_to(path).as_posix(): _blob_hash(file) for file in files if os.path.isfile(file)}


def hashes_in_commit(files: Hashes, path: str) -> Hashes:
    """Those of a commit's `files` that lie under `path`."""
    start = f"{PurePosixPath(path)}/".removeprefix("./")
    inside = {name[len(start) :]: blob for name, blob in files.items() if f"{name}/".startswith(start)}
    return {name or ".": blob for name, blob in inside.items() if not any(map(_is_stray, name.split("/")))}


def _blob_hash(path: Path) -> str:
    with reading(path, "Make it readable, or restore it."), path.open("rb") as file:
        header = hashlib.sha1(b"blob %d\0" % path.stat().st_size, usedforsecurity=False)
        return hashlib.file_digest(file, lambda: header).hexdigest()
