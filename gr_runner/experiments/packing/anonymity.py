"""Looks for whatever would tell a reviewer who made a bundle: names, hosts, addresses and absolute paths."""

import ast
import base64
import contextlib
import getpass
import io
import json
import os
import re
import socket
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from gr_runner.config.composing.overrides import GROUPS
from gr_runner.storage.provenance.checkouts import git_identity
from gr_runner.types import Json

MASK = "XXX"
_STOCK_NAMES = "admin docker ec2-user guest jovyan localhost student ubuntu vscode"
"""Accounts and hosts that many machines have, and that therefore tell nothing of the author."""
_SHORTEST_NAME = 3
_SHORTEST_AT_WORD_ENDS = 5  # Such a name is also found as the end of a word. A shorter one would be there by chance.
_PERSONAL_ROOTS = {"home", "Users", "root", "tmp", "mnt", "media", "scratch", "Volumes", "private"}
_SYSTEM_ROOTS = {"bin", "dev", "etc", "proc", "sys", "usr", "hydra", *GROUPS}  # A config may say `/env/map`.
_NOT_WITHIN_A_PATH = r"(?<![\w.~})>-])"  # As `/tmp/` is in `data/tmp/x`, `./tmp/x` or `${root}/tmp/x`.
_ON_A_WINDOWS_DRIVE = r"\b[A-Z]:\\+\w\w+\\"
_REST_OF_PATH = r"[^\s'\",;\])}]*"
_ADDRESS = r"[\w.+-]{2,64}@(?:[a-z0-9-]{2,}\.)+(?:com|org|edu|gov|net|[a-z]{2})(?![\w(\[])"
_HOME = re.compile(r"/(?:home|Users)/([\w.-]+)")
_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"%PDF")
_PRINTABLE = re.compile(rb"[ -~]{5,}")
_PICKLED_BY_SB3 = re.compile(rb'":serialized:": "([\w+/=]+)"')
_COMMENTS: dict[str, tuple[str, Callable[[str], object]]] = {
    ".py": (r"#(?!!)[^\r\n]*", lambda text: ast.dump(ast.parse(text))),
    ".yaml": (r"#[^\r\n]*", lambda text: list(map(repr, yaml.parse(text)))),
    ".pddl": (r";[^\r\n]*", lambda text: re.sub(";.*", "", text)),
}
"""By a file's ending: what may be a comment, and what the file means apart from its comments."""
_COMMENTS[".yml"] = _COMMENTS[".yaml"]


class Anonymity:
    def __init__(
        self, records: Collection[Json], hosts: Iterable[str], hidden: Collection[str], allowed: Collection[str]
    ) -> None:
        """The user wants the texts in `hidden` replaced, and has declared those in `allowed` harmless."""
        self._allowed = allowed
        self._hidden = re.compile("|".join(map(re.escape, hidden)) or "(?!)", re.IGNORECASE)
        projects = {record["config_dir"] or os.getcwd() for record in records}
        folders = {str(Path.home()), *projects, *(record["config"]["output_root"] for record in records)}
        names = {name for project in projects for text in git_identity(Path(project)) for name in (text, *text.split())}
        names |= {name for host in (socket.gethostname(), *hosts) for name in (host, host.partition(".")[0])}
        names |= {name for folder in folders for name in _HOME.findall(folder)}
        names |= {record.get("git", {}).get("commit", "") for record in records}
        with contextlib.suppress(KeyError, OSError):  # A container's user may have no name.
            names.add(getpass.getuser())
        roots = "|".join(map(re.escape, sorted({*_PERSONAL_ROOTS, *os.listdir("/")} - _SYSTEM_ROOTS)))
        paths = [re.escape(folder) for folder in sorted(folders) if len(Path(folder).parts) > 2]
        paths += [_NOT_WITHIN_A_PATH + f"/(?:{roots})/", r"/(?:home|Users)/\w", _ON_A_WINDOWS_DRIVE]
        patterns = [f"(?:{'|'.join(paths)}){_REST_OF_PATH}", _ADDRESS, f"(?i:{self._hidden.pattern})"]
        self._revealing = re.compile("|".join([*patterns, *map(_pattern_of_name, _telling(names))]))

    def hide(self, text: str) -> str:
        return self._hidden.sub(MASK, text)

    def masked(self, message: str) -> str:
        """For text that no program reads, such as a warning."""
        return self._revealing.sub(MASK, message)

    def without_revealing_comments(self, text: str, ending: str) -> str:
        """The text is changed only if its parser confirms that nothing but comments has changed."""
        if ending in _COMMENTS and self._found(text):
            comment, meaning = _COMMENTS[ending]
            changed = re.sub(comment, lambda match: self._harmless_comment(match[0]), text)
            with contextlib.suppress(SyntaxError, ValueError, yaml.YAMLError):
                if meaning(changed.lstrip("\ufeff")) == meaning(text.lstrip("\ufeff")):
                    return changed
        return text

    def _harmless_comment(self, comment: str) -> str:
        marker = comment[0]
        return f"{marker} {MASK}" if self._found(comment) else comment

    def findings(self, name: str, content: bytes) -> Iterator[str]:
        """A line for each place in the file, or in its name, that may reveal the author."""
        if found := self._found(name):
            yield f"{name}: its name holds {found}"
        if zipfile.is_zipfile(stream := io.BytesIO(content)):
            with zipfile.ZipFile(stream) as archive:
                for member in archive.namelist():
                    yield from self.findings(f"{name}/{member}", archive.read(member))
        elif content.startswith(_COMPRESSED):
            if Path(name).name not in self._allowed:
                yield f"{name}: it is compressed, so it cannot be checked. Check it, and allow {Path(name).name}"
        else:
            for place, text in _texts(content):
                if found := self._found(text):
                    yield f"{name}{place}: {found}"

    def _found(self, text: str) -> str | None:
        return next((found for found in self._revealing.findall(text) if found not in self._allowed), None)


def _telling(names: Iterable[str]) -> list[str]:
    """Leaves out names such as `root` or `data`, which ordinary code is full of. In a path they are still found.

    A word is ordinary if gr_runner's own source has it in lower case. The authors whom the source cites have a capital,
    so their names are still looked for.
    """
    source = b"".join(path.read_bytes() for path in Path(__file__).parents[2].rglob("*.py")).decode()
    ordinary = {*re.findall(r"(?<![A-Za-z])[a-z]+", source), *_STOCK_NAMES.split()}
    return [
        name for name in sorted(names, reverse=True) if len(name) >= _SHORTEST_NAME and name.lower() not in ordinary
    ]


def _pattern_of_name(name: str) -> str:
    spellings = f"(?i:{re.escape(name)}|{re.escape(json.dumps(name)[1:-1])})"
    if len(name) >= _SHORTEST_AT_WORD_ENDS:
        return f"{spellings}(?![a-z])"
    return f"(?<![A-Za-z0-9]){spellings}(?![A-Za-z0-9])"


def _texts(content: bytes) -> Iterator[tuple[str, str]]:
    """The texts in a file, each with its place there."""
    for pickled in _PICKLED_BY_SB3.findall(content):  # A pickled function holds the path of its source.
        yield from _texts(b"\0" + base64.b64decode(pickled))
    if content.startswith(b"PAR1"):
        table = pq.read_table(pa.BufferReader(content), use_threads=False)
        yield "", f"{table.column_names} {table.schema.metadata}"
        for name, column in zip(table.column_names, table.columns, strict=True):
            if re.search("string|binary", str(column.type)):
                yield f", column {name}", "\n".join(dict.fromkeys(map(str, column.to_pylist())))
    elif b"\0" in content:  # Without its zeros, text in UTF-16 or in a NumPy array can be read too.
        yield "", b"\n".join(_PRINTABLE.findall(content + b"\0" + content.replace(b"\0", b""))).decode()
    else:
        for number, line in enumerate(content.decode(errors="replace").splitlines(), start=1):
            yield f", line {number}", line
