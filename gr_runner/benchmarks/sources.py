"""Finds a benchmark's data: in a folder of the user's, or in a cache that is filled from the benchmark's repository."""

import contextlib
import json
import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from filelock import FileLock

from gr_runner.benchmarks import git
from gr_runner.benchmarks.record import Benchmark, Part, Repository
from gr_runner.errors import UserError
from gr_runner.storage.layout import SOURCES_FOLDER
from gr_runner.tools import console
from gr_runner.tools.files import is_locked, json_digest, require_writable, write_json
from gr_runner.tools.secrets import masked
from gr_runner.tools.space import writing_to

PINNED_FILE = Path(__file__).with_name("pinned.json")
"""For the commit of each built-in benchmark, the digest of each path. `benchmarks/pin_sources.py` writes it."""
_NO_FILES = json_digest({})


class Data(NamedTuple):
    """The folder that holds the paths of a benchmark's parts.

    Attributes:
        digests: For the name of each part, the digest of its files.
        changed: The parts whose files differ from those of the pinned commit.
        absent: The parts that the folder lacks altogether.
    """

    folder: Path
    digests: Mapping[str, str]
    changed: Sequence[str] = ()
    absent: Sequence[str] = ()


def obtain(
    name: str, benchmark: Benchmark, parts: Sequence[Part], source: str | None, output_root: Path, default_folder: Path
) -> Data:
    """The data of these parts, fetched if need be.

    Args:
        source: A folder that is read as it is, or a git repository to fetch from in place of the benchmark's own.
        default_folder: Where the data of a benchmark without a repository lie, unless `source` is given.
    """
    repository, paths = benchmark.repository, sorted({path for part in parts for path in part.paths})
    folder = default_folder if source is None else Path(os.path.expanduser(source)).resolve()
    is_bare = source is not None and os.path.isfile(folder / "HEAD") and os.path.isdir(folder / "objects")
    if not paths:
        return Data(folder, _part_digests(parts, {}))
    cache = _Cache(name, repository, output_root) if repository else None
    is_url = source is not None and ":" in source and not os.path.isdir(folder)
    if cache and (source is None or is_bare or is_url):
        return Data(cache.files, _part_digests(parts, cache.provide(paths, str(folder) if is_bare else source)))
    if source is not None and (is_bare or not source or not os.path.isdir(folder)):
        choice = ", or the URL of a git repository" if repository else f", since {name} has no repository to fetch from"
        raise UserError(masked(f"--source {source} is no folder of data. Give such a folder{choice}."))

    found = {path: json_digest(git.hashes_on_disk(folder / path)) for path in paths}
    absent = [
        part
        for part in parts
        if part.paths and all(found[path] == _NO_FILES for path in _exclusive_paths(part, benchmark))
    ]
    if len(absent) == len(parts):
        raise _no_data(name, benchmark, folder, _exclusive_paths(absent[0], benchmark)[0])
    expected = cache.expected() if cache else found  # Without a repository, there is nothing to compare with.
    if any(path not in expected for path in paths):
        console.warn(f"{folder} is not compared with the pinned commit, since {name} has not been fetched before.")
    differing = {path for path in paths if expected.get(path, found[path]) != found[path]}
    changed = [part.name for part in parts if part not in absent and differing.intersection(part.paths)]
    return Data(folder, _part_digests(parts, found), changed, [part.name for part in absent])


def _part_digests(parts: Sequence[Part], digests: Mapping[str, str]) -> dict[str, str]:
    return {part.name: json_digest({path: digests[path] for path in part.paths}) for part in parts}


def _exclusive_paths(part: Part, benchmark: Benchmark) -> Sequence[str]:
    """The paths that no other part needs, or all the part's paths if other parts need each of them."""
    uses = Counter(path for each in benchmark.parts for path in each.paths)
    return [path for path in part.paths if uses[path] == 1] or part.paths


def _no_data(name: str, benchmark: Benchmark, folder: Path, example: str) -> UserError:
    message = f"{folder} has no data of {name}: there are no files at {folder / example}, for example."
    if nearby := [place for place in (*sorted(folder.glob("*/")), *folder.parents) if os.path.exists(place / example)]:
        return UserError(f"{message} Did you mean --source {nearby[0]}?")
    if not benchmark.repository:
        return UserError(f"{message} Put the data there, or name their folder with --source.")
    return UserError(
        f"{message}\nGive the top folder of a clone of {masked(benchmark.repository.url)}. The data may be on another "
        f"branch than the default, so run `git checkout {benchmark.repository.commit}` there first."
    )


class _Cache:
    """The fetched paths of one commit. All benchmarks that are pinned to the commit share them."""

    def __init__(self, name: str, repository: Repository, output_root: Path) -> None:
        if not re.fullmatch("[0-9a-f]{40}", repository.commit):
            raise UserError(f"The commit of {name} is '{repository.commit}'. Give all 40 digits, from `git rev-parse`.")
        self._repository = repository
        self._folder = output_root.resolve() / SOURCES_FOLDER / repository.commit[:16]
        self._digests_file = self._folder / "digests.json"
        self.files = self._folder / "files"

    def expected(self) -> dict[str, str]:
        """The digest of each path in the commit. For a user's own benchmark, it is known after the first fetch."""
        fetched = {}
        with contextlib.suppress(OSError, ValueError, TypeError):  # Without the file, the paths are fetched again.
            fetched = dict(json.loads(self._digests_file.read_bytes()))
        return fetched | dict(json.loads(PINNED_FILE.read_bytes()).get(self._repository.commit, {}))

    def provide(self, paths: Sequence[str], url: str | None) -> dict[str, str]:
        """Fetches each path that the cache lacks or holds damaged. Returns the digest of every known path, by path."""
        for path in paths:
            if not (self.files / path).is_relative_to(self.files) or ".." in PurePosixPath(path).parts:
                raise UserError(f"The path {path} is outside the repository. Give it from the repository's top folder.")
        if lacking := self._lacking(paths):
            require_writable(self._folder, "output_root")
            if is_locked(self._folder / ".lock"):
                console.say(f"Waiting for another command, which is fetching into {self._folder}")
            with FileLock(self._folder / ".lock"), writing_to(self._folder):
                if lacking := self._lacking(lacking):
                    self._fetch(lacking, url or self._repository.url)
        return self.expected()

    def _lacking(self, paths: Sequence[str]) -> list[str]:
        expected = self.expected()
        return [path for path in paths if json_digest(git.hashes_on_disk(self.files / path)) != expected.get(path)]

    def _fetch(self, paths: Sequence[str], url: str) -> None:
        for unfinished in self._folder.glob(".partial-*"):
            shutil.rmtree(unfinished, ignore_errors=True)
        expected = self.expected()
        if damaged := [self.files / path for path in paths if path in expected and (self.files / path).exists()]:
            console.warn(f"{damaged[0]} differs from the pinned commit, so it is fetched again.")
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=self._folder, ignore_cleanup_errors=True) as scratch:
            hashes = git.download(self._repository, url, paths, Path(scratch))
            write_json(self._digests_file, expected | {path: json_digest(hashes[path]) for path in paths})
            for number, path in enumerate(sorted(map(Path, paths))):  # A folder comes before the paths inside it.
                if (new := Path(scratch, "files", path)).exists():
                    self._replace(path, new, Path(scratch, f"replaced-{number}"))
        if wrong := self._lacking(paths):
            raise UserError(
                f"{self.files / wrong[0]} does not have the pinned digest, although it was just fetched. Check the "
                "disk, or set output_root to a folder on another one."
            )

    def _replace(self, path: Path, new: Path, old_copy: Path) -> None:
        """Put `new` in the cache by renaming it, so that no command reads half of it. No link is followed."""
        target = self.files / path
        for parent in reversed(Path(self.files.name, path).parents[:-1]):
            if (place := self._folder / parent).is_symlink() or place.is_file():
                place.unlink()
            place.mkdir(exist_ok=True)
        if os.path.lexists(target):
            target.rename(old_copy)
        new.rename(target)
