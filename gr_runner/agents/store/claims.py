"""Entries of the first release, whose keys hold no hash of the user's code. The first code to use one claims it."""

import contextlib
import json
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from gr_runner.agents.store import entry
from gr_runner.agents.store.shelf import ModelRecord
from gr_runner.config.own_sources import Source, digest_of
from gr_runner.errors import ModelError
from gr_runner.tools import console
from gr_runner.tools.files import write_json

CLAIM_FILE = "own_code.json"
"""Inside the entry, so that it is moved and deleted with it, but outside its manifest, which never changes."""


def may_adopt(folder: Path, sources: Sequence[Source]) -> bool:
    """Whether there is such an entry, and no other code has claimed it."""
    if not sources or not (folder / entry.MANIFEST_FILE).is_file():
        return False
    return not (folder / CLAIM_FILE).exists() or _claimant(folder) == digest_of(list(sources))


def claim(record: ModelRecord, sources: Sequence[Source]) -> None:
    folder, digest = record.path, digest_of(list(sources))
    if not (folder / CLAIM_FILE).exists():
        _warn_if_edited_since(folder, sources)
        try:
            with FileLock(folder.parent / ".locks" / record.key):
                if not (folder / CLAIM_FILE).exists():
                    files = {source.name: source.digest for source in sources}
                    write_json(folder / CLAIM_FILE, {"own_code": digest, "files": files})
        except OSError as error:
            console.warn(f"{folder} cannot be written to ({error}), so it will be used even after you edit your code.")
            return
    if _claimant(folder) != digest:
        raise ModelError(f"Another version of your code has just claimed {folder}. Run this again to train a model.")


def _claimant(folder: Path) -> str | None:
    """None if the claim is damaged, so that it matches no code."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        return str(json.loads((folder / CLAIM_FILE).read_text(encoding="utf-8"))["own_code"])
    return None


def _warn_if_edited_since(folder: Path, sources: Sequence[Source]) -> None:
    if newer := [source.name for source in sources if not source.is_older_than(folder / entry.MANIFEST_FILE)]:
        console.warn(
            f"The cached model {folder} does not record the code that trained it, and {', '.join(newer)} may have "
            "changed since. It is used. If the change matters, delete that folder."
        )
