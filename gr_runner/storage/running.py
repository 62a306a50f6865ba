"""Lists the run folders that are in use, so that a run which got SIGKILL does not stay `running` for ever."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from gr_runner.errors import UserError
from gr_runner.storage.holds import forget_dead, release
from gr_runner.storage.summary import FORMAT_VERSION, Summary
from gr_runner.tools.files import json_digest, read_versioned_json, write_json
from gr_runner.tools.processes import is_dead, process_identity


@contextlib.contextmanager
def listed_as_running(output_root: Path, directory: Path) -> Iterator[None]:
    """Lists this run while the block lasts. First it marks the listed runs of dead processes as killed."""
    folder = output_root / ".running"
    folder.mkdir(exist_ok=True)
    for path in folder.glob("[!.]*.json"):
        with contextlib.suppress(UserError, OSError):
            _close_if_dead(path)
    forget_dead(output_root)
    entry = {"format_version": FORMAT_VERSION, "directory": str(directory), "process": process_identity()}
    write_json(own := folder / f"{json_digest(entry)}.json", entry)
    try:
        yield
    finally:
        own.unlink(missing_ok=True)
        release()  # From here on, the run's own files say what it used.


def _close_if_dead(path: Path) -> None:
    entry = read_versioned_json(path, FORMAT_VERSION)
    if is_dead(entry["process"]):
        directory = Path(entry["directory"])
        summary = Summary.read_if_any(directory)
        if summary and summary.status == "running" and summary.process == entry["process"]:
            summary.mark_dead(directory)
        path.unlink()
