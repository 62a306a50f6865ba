"""Where a run and its repetition first differ, and what may be the cause."""

from collections.abc import Iterator

from gr_runner.dataset.compare import first_cell, first_difference
from gr_runner.dataset.reader import Dataset
from gr_runner.errors import UserError
from gr_runner.records.layout import QUERIES_FILE, RESULTS_FILE, RunFolder
from gr_runner.records.record import read_record
from gr_runner.records.results import RESULTS_VERSION, read_queries
from gr_runner.records.summary import SUMMARY_FILE, Summary
from gr_runner.runner.stored import verify_run
from gr_runner.tools.files import read_versioned_json
from gr_runner.types import Json

_REDEFINED = ("recognition/accuracy_low/", "recognition/accuracy_high/", "model/steps_to_90")
"""The first release computed these by other methods."""


def first_difference_of(old: RunFolder, new: RunFolder, recorded: Dataset | None) -> str | None:
    """`recorded` is None for a run on stored episodes."""
    return next(filter(None, _differences(old, new, recorded)), None)


def _differences(old: RunFolder, new: RunFolder, recorded: Dataset | None) -> Iterator[str | None]:
    was, now, repeated = Summary.read(old.path), Summary.read(new.path), Dataset(new.path)
    if recorded is not None:
        yield first_difference(recorded, repeated)
    elif was.dataset_digest != repeated.digest:
        yield f"the stored episodes: {repeated.folder} holds others"
    if (old.results / QUERIES_FILE).is_file():
        if not (new.results / QUERIES_FILE).is_file():
            yield f"{QUERIES_FILE}: the run has scores, and its record names no recognizer"
        yield first_cell(read_queries(old), read_queries(new), QUERIES_FILE)
    skipped = () if "own_files" in read_record(old.path) else _REDEFINED
    yield _first_value(was.metrics, now.metrics, SUMMARY_FILE, skipped)
    if (old.results / RESULTS_FILE).is_file() and (new.results / RESULTS_FILE).is_file():
        before, after = (read_versioned_json(folder.results / RESULTS_FILE, RESULTS_VERSION) for folder in (old, new))
        for part in ("metrics", "confusion"):
            yield _first_value(before.get(part, {}), after[part], f"the {part} of {RESULTS_FILE}", skipped)


def _first_value(was: Json, now: Json, place: str, skipped: tuple[str, ...]) -> str | None:
    """Of those that the old run has: a later release may add more."""
    for name, value in was.items():
        is_timing = "seconds" in name.split("/")
        if not is_timing and not name.startswith(skipped) and now.get(name, "absent") != value:
            return f"{place}: {name} was {value} and is now {now.get(name, 'absent')}"
    return None


def possible_causes(old: RunFolder, new: RunFolder) -> list[str]:
    before, after = read_record(old.path), read_record(new.path)
    causes = []
    try:
        verify_run(old.path)
    except UserError as error:
        causes.append(str(error))
    saved, present = before.get("own_files", {}), after["own_files"]
    if edited := [name for name, digest in saved.items() if name.endswith(".py") and present.get(name) != digest]:
        causes.append(
            f"The code that ran differs from what the run saved: {', '.join(edited)}. "
            "To run the saved code, add --trust-code and leave out --config-dir."
        )
    was, now = before["versions"], after["versions"]
    changed = [f"{name} {was.get(name)} -> {now.get(name)}" for name in was | now if was.get(name) != now.get(name)]
    causes.append(f"Versions that differ: {', '.join(changed) or 'none'}.")
    if before["model_keys"] != after["model_keys"]:
        causes.append(f"The model differs: {', '.join(before['model_keys'])} -> {', '.join(after['model_keys'])}.")
    return causes
