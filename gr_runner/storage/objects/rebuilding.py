"""Runs the source that was written for an object, to learn whether it builds that very object.

The source holds only statements of the user's own script or notebook. What it builds is compared, and never scored.
"""

import os
import pickle
import subprocess
import sys
from typing import Any

from gr_runner.errors import describe
from gr_runner.storage.objects.constructing import construct
from gr_runner.storage.objects.fingerprint import fingerprint
from gr_runner.storage.provenance.own_sources import Source, imported_sources
from gr_runner.tools import console
from gr_runner.types import Json


def difference(source: str, builder: str, keys: Json, digest: str) -> str | None:
    """Why `builder` in the source, given these keys, returns no object with this fingerprint. None if it does."""
    if not imported_sources(Source("", source.encode(), None)):
        return _difference_here(source, builder, keys, digest)
    # Only a new process sees the user's modules as their files are, without the changes made since their import.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONIOENCODING": "utf-8"}
    command, request = [sys.executable, "-m", __name__], pickle.dumps((source, builder, keys, digest))
    ended = subprocess.run(command, input=request, capture_output=True, env=environment)
    return "importing its modules ends the process" if ended.returncode else ended.stdout.decode() or None


def _difference_here(source: str, builder: str, keys: Json, digest: str) -> str | None:
    names: dict[str, Any] = {"__name__": "__main__"}
    try:
        with console.silenced():
            exec(compile(source, "<saved source>", "exec"), names)  # noqa: S102
            is_same = fingerprint(construct(names[builder], keys)) == digest
    except Exception as error:
        return f"that source fails by itself ({describe(error)})"
    return None if is_same else "its class, or something that the class uses, was changed after it was defined"


if __name__ == "__main__":
    sys.stdout.write(_difference_here(*pickle.load(sys.stdin.buffer)) or "")
