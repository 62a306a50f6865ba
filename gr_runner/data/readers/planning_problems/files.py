"""Reads one problem from a .tar.bz2 archive or from a folder, and writes such an archive."""

import bz2
import io
import tarfile
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from gr_runner.errors import UserError, blaming
from gr_runner.planning.pddl.definitions import HYPOTHESIS, canonical_domain, canonical_template, entries, sections
from gr_runner.planning.pddl.syntax import canonical_action, canonical_goal, written
from gr_runner.tools.files import reading

SUFFIX = ".tar.bz2"
FILE_NAMES = DOMAIN, TEMPLATE, CANDIDATES, GOAL, OBSERVATIONS = (
    "domain.pddl",
    "template.pddl",
    "hyps.dat",
    "real_hyp.dat",
    "obs.dat",
)
MAX_BYTES = 20_000_000
"""The most that an archive may unpack to, or one file hold. The public benchmark's problems are far smaller."""


class ProblemFiles(NamedTuple):
    """A problem in canonical form, so that nothing but `goal` tells which candidate is the true one."""

    domain: str
    template: str
    candidates: tuple[str, ...]  # Sorted and distinct.
    goal: str  # The true goal, which may be none of the candidates.
    observations: tuple[str, ...]


def read_problem(path: Path) -> ProblemFiles:
    with blaming(path):
        contents = _contents(path)
        if missing := [name for name in FILE_NAMES if name not in contents]:
            raise UserError(f"It has no {missing[0]}. A problem consists of {', '.join(FILE_NAMES)}.")
        # Only comments may hold other characters than ASCII, and the translator refuses them elsewhere.
        return _problem({name: content.decode("utf-8-sig", "replace") for name, content in contents.items()})


def holds_problem(path: Path) -> bool:
    """Whether the folder or the archive has a list of candidates."""
    try:
        return CANDIDATES in _contents(path)
    except UserError:
        return False


def write_archive(path: Path, texts: dict[str, str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:bz2") as archive:
        for name, text in texts.items():
            member, content = tarfile.TarInfo(name), text.encode()  # It has no date or owner, so the bytes repeat.
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def _limited(stream: IO[bytes]) -> bytes:
    with stream:
        content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise UserError(f"It holds more than {MAX_BYTES // 10**6} MB, which is the limit. Use a smaller problem.")
    return content


def _contents(path: Path) -> dict[str, bytes]:
    """The problem's files, by name. An archive is read in memory, and may hold them in any folder."""
    contents = {}
    with reading("It", f"Give a readable folder, or a whole {SUFFIX} archive.", tarfile.TarError):
        if path.is_dir():
            return {name: _limited((path / name).open("rb")) for name in FILE_NAMES if (path / name).is_file()}
        with tarfile.open(fileobj=io.BytesIO(_limited(bz2.open(path))), mode="r:") as archive:
            for member in archive:
                name = PurePosixPath(member.name).name
                if name in contents:
                    raise UserError(f"It holds {name} twice. Give each problem an archive of its own.")
                if name in FILE_NAMES and member.isfile() and (stream := archive.extractfile(member)):
                    contents[name] = _limited(stream)
    return contents


def _problem(texts: dict[str, str]) -> ProblemFiles:
    domain, template = canonical_domain(texts[DOMAIN]), canonical_template(texts[TEMPLATE])
    shared = _shared_goal_facts(texts[TEMPLATE])
    candidates, goals = (
        {canonical_goal(f"{goal} {shared}") for goal in _lines(name, texts[name], canonical_goal)}
        for name in (CANDIDATES, GOAL)
    )
    if len(goals) != 1:
        raise UserError(f"{GOAL} holds {len(goals)} goals. Write the true goal there, on one line.")
    if len(candidates) < 2:
        raise UserError(f"{CANDIDATES} needs two or more different goals to choose from. List one on each line.")
    observations = _lines(OBSERVATIONS, texts[OBSERVATIONS], canonical_action)
    return ProblemFiles(domain, template, tuple(sorted(candidates)), min(goals), observations)


@lru_cache(maxsize=256)
def _shared_goal_facts(template: str) -> str:
    """What the template's goal demands beside HYPOTHESIS, and so of every candidate."""
    goal = " ".join(map(written, entries(sections(template, "problem"), ":goal")))
    return goal.replace(HYPOTHESIS.lower(), "") if HYPOTHESIS.lower() in goal else ""


def _lines(name: str, text: str, canonical: Callable[[str], str]) -> tuple[str, ...]:
    found = []
    for number, line in enumerate(text.splitlines(), start=1):
        if line.partition(";")[0].strip():
            with blaming(f"{name}, line {number}"):
                found.append(canonical(line))
    return tuple(found)
