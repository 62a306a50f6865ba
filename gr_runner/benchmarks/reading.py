"""Calls a benchmark's reader on one part, and keeps the files and the conditions that the reader gives."""

import contextlib
import shutil
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter

from gr_runner.benchmarks.catalogue import NamedBenchmark, place_and_cause
from gr_runner.benchmarks.record import Condition, Folders, Part
from gr_runner.errors import ConfigError, UserError, blaming
from gr_runner.storage.layout import CONVERTED_FOLDER
from gr_runner.tools.files import (
    file_digest,
    json_digest,
    read_versioned_json,
    require_digests,
    require_writable,
    slug,
    write_json,
)
from gr_runner.tools.versions import code_version

_FORMAT_VERSION = 1
_CONDITIONS = TypeAdapter(list[Condition])


def conditions_of(benchmark: NamedBenchmark, part: Part, source: Path, digest: str, root: Path) -> list[Condition]:
    """`digest` is that of the part's files in `source`, and `root` is the output root.

    A built-in reader is called again only when its data or the code have changed. A user's reader is called every
    time, since it may depend on files that its parts do not list.
    """
    key = json_digest([digest, file_digest(benchmark.file), code_version("gr_runner"), str(source), str(root)])
    folder = root / CONVERTED_FOLDER / slug(benchmark.name) / f"{slug(part.name)}-{key[:12]}"
    note = folder.with_name(f"{folder.name}.json")
    require_writable(folder.parent, "output_root")
    with FileLock(folder.with_name(f"{folder.name}.lock")):
        if benchmark.is_built_in:
            with contextlib.suppress(UserError):  # The note is missing, or a file has been damaged.
                kept = read_versioned_json(note, _FORMAT_VERSION)
                require_digests(folder, kept["files"])
                return _CONDITIONS.validate_python(kept["conditions"])
        note.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        with blaming(f"{benchmark.name}, part {part.name}"):
            conditions = _read(benchmark, part, Folders(source, folder, root))
        files = {path.relative_to(folder).as_posix(): file_digest(path) for path in folder.rglob("*") if path.is_file()}
        as_json = _CONDITIONS.dump_python(conditions, mode="json")
        write_json(note, {"format_version": _FORMAT_VERSION, "files": files, "conditions": as_json})
    return conditions


def _read(benchmark: NamedBenchmark, part: Part, folders: Folders) -> list[Condition]:
    try:
        conditions = benchmark.read(part, folders)
    except Exception as error:
        if benchmark.is_built_in or isinstance(error, UserError):
            raise
        raise ConfigError(f"read(part, folders) failed in {place_and_cause(error, benchmark.file)}") from None
    is_list = isinstance(conditions, list | tuple) and all(isinstance(each, Condition) for each in conditions)
    if not (is_list and conditions):
        raise ConfigError("read(part, folders) must return a list of one Condition or more.")
    if len({each.name for each in conditions}) < len(conditions):
        raise ConfigError("two conditions have the same name. Give each Condition a name of its own.")
    return list(conditions)
