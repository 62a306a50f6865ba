"""What each live process is using under an output root: the folder of its run, and its models and other inputs.

`clean` spares those before any record names them. And a run that got SIGKILL does not stay `running` for ever.
"""

import atexit
import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from filelock import FileLock

from gr_runner.errors import UserError
from gr_runner.storage.summary import FORMAT_VERSION, Summary
from gr_runner.tools.files import json_digest, read_versioned_json, write_json
from gr_runner.tools.processes import is_dead, process_identity

HOLDS_FOLDER = ".held"
_SIGNS_OF_USE = (".running", "models/.locks")
"""A folder with neither of these is no output root, and nothing is written into it."""

_held: dict[tuple[int, Path], set[str]] = {}
"""The references held, by process id and output root. The id is needed because a forked child inherits this dict."""


def cleaning_lock(output_root: Path) -> FileLock:
    """The lock that `clean` takes while deleting, so that a run cannot claim a model that is half deleted."""
    (output_root / HOLDS_FOLDER).mkdir(exist_ok=True)
    return FileLock(output_root / HOLDS_FOLDER / ".lock")


def hold(output_root: Path, references: Iterable[str]) -> None:
    """Holds model keys, paths or run ids, until this process's next job has ended or the process exits."""
    place = (os.getpid(), output_root)
    new = set(references) - _held.get(place, set())
    if not new or not any(os.path.isdir(output_root / sign) for sign in _SIGNS_OF_USE):
        return
    # A root that cannot be written to can still be read from.
    with contextlib.suppress(OSError), cleaning_lock(output_root), _own_file(output_root).open("a") as file:
        lines = sorted(new) if file.tell() else [process_identity(), *sorted(new)]
        file.writelines(f"{json.dumps(line)}\n" for line in lines)
        _held.setdefault(place, set()).update(new)


@atexit.register
def release() -> None:
    for process, output_root in list(_held):
        if process == os.getpid():
            del _held[process, output_root]
            with contextlib.suppress(OSError):
                _own_file(output_root).unlink()


def held(output_root: Path) -> list[str]:
    """What live processes hold, with each path also in resolved form. A process on another machine counts as alive."""
    references = [name for _, process, names in _holds(output_root) if not is_dead(process) for name in names]
    return [*references, *map(os.path.realpath, filter(os.path.isabs, references))]


@contextlib.contextmanager
def listed_as_running(output_root: Path, directory: Path) -> Iterator[None]:
    forget_dead(output_root)
    entry = {"format_version": FORMAT_VERSION, "directory": str(directory), "process": process_identity()}
    (output_root / ".running").mkdir(exist_ok=True)
    write_json(own := output_root / ".running" / f"{json_digest(entry)}.json", entry)
    try:
        yield
    finally:
        own.unlink(missing_ok=True)
        release()  # From here on, the run's own files say what it used.


def forget_dead(output_root: Path) -> None:
    """Marks the runs of dead processes as killed, and drops their holds."""
    for path in output_root.glob(".running/[!.]*.json"):
        with contextlib.suppress(UserError, OSError):
            entry = read_versioned_json(path, FORMAT_VERSION)
            if is_dead(entry["process"]):
                summary = Summary.read_if_any(directory := Path(entry["directory"]))
                if summary and summary.status == "running" and summary.process == entry["process"]:
                    summary.mark_dead(directory)
                path.unlink()
    with contextlib.suppress(UserError, OSError):
        for path, process, _ in _holds(output_root):
            if is_dead(process):
                path.unlink()


def _holds(output_root: Path) -> Iterator[tuple[Path, str, list[str]]]:
    """Each file of holds, with the process on its first line and the references on the others."""
    for path in (output_root / HOLDS_FOLDER).glob("*.jsonl"):
        try:
            lines = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
        except FileNotFoundError:
            continue
        except ValueError:
            raise UserError(f"{path} cannot be read. Delete it if no job is running.") from None
        if lines:
            yield path, lines[0], lines[1:]


def _own_file(output_root: Path) -> Path:
    return output_root / HOLDS_FOLDER / f"{json_digest(process_identity())}.jsonl"
