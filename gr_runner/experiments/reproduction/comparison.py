"""Where a run and its reproduction first differ, and what may be the cause."""

from collections.abc import Iterator

import numpy as np

from gr_runner.data.compare import first_cell, first_difference
from gr_runner.data.dataset import Dataset
from gr_runner.data.location import read_link
from gr_runner.errors import UserError
from gr_runner.experiments.runs.stored import verify_run
from gr_runner.storage.layout import QUERIES_FILE, RESULTS_FILE, RunFolder
from gr_runner.storage.migrations.results import comparable_results, redefined_metrics
from gr_runner.storage.people import MEAN_COLUMN
from gr_runner.storage.provenance.identity import differences
from gr_runner.storage.record import read_record
from gr_runner.storage.results import RESULTS_VERSION, read_queries, verify_results
from gr_runner.storage.summary import SUMMARY_FILE, Summary
from gr_runner.tools.files import read_versioned_json
from gr_runner.types import Json

_ROUNDING = 1e-9
"""The relative difference that summing the same numbers in another order may make to a metric."""
_ROUNDING_NEAR_ZERO = 1e-14
_ADDED_COLUMNS = (MEAN_COLUMN, "steps_seen", "episode_length")
_ABSENT = "absent"


class Comparison:
    """Episodes and scores must be equal to the last bit. Metrics are means of those, and must agree within rounding."""

    def __init__(self, old: RunFolder, new: RunFolder, recorded: Dataset | None) -> None:
        """`recorded` is the old run's own dataset, or None if that run scored stored episodes or lies in a bundle."""
        self._old, self._new, self._recorded = old, new, recorded
        self._new_results = _results_of(new)
        self._old_results = comparable_results(_results_of(old), self._new_results)
        self._redefined = redefined_metrics(read_record(old.path), self._old_results)
        self._not_compared: set[str] = set()
        self.difference = next(filter(None, self._differences()), None)
        """The first one, or None if the runs are identical."""

    def what_matches(self) -> str:
        dataset = Dataset(self._new.path, verify=False)
        scores = ", and all scores match" if self._old_results else ""
        return f"all {len(dataset)} episodes match (digest {dataset.digest[:16]}){scores}, as do the metrics"

    def notes(self) -> list[str]:
        """The lines that follow the verdict: the difference and its possible causes, or what was left unchecked."""
        notes = []
        if self.difference:
            notes += [f"The first difference is in {self.difference}.", *_possible_causes(self._old, self._new)]
        elif self._not_compared:
            names = ", ".join(sorted(self._not_compared))
            notes.append(f"Not compared, since an earlier release computed them by another method: {names}.")
        if read_record(self._new.path)["config"]["data"].get("import_version"):
            notes.append("Release 0.2 made this run, and a new run may read the data differently: see CHANGELOG.md.")
        return notes

    def _differences(self) -> Iterator[str | None]:
        old, new = self._old, self._new
        was, now, repeated = Summary.read(old.path), Summary.read(new.path), Dataset(new.path)
        if self._recorded is not None:
            yield first_difference(self._recorded, repeated)
        elif was.dataset_digest != repeated.digest:
            yield f"the {'stored ' * bool(read_link(new.path))}episodes: {repeated.folder} holds others"
        if (old.results / QUERIES_FILE).is_file():
            if not (new.results / QUERIES_FILE).is_file():
                yield f"{QUERIES_FILE}: the run has scores, and its record names no recognizer"
            old_queries, queries = read_queries(old), read_queries(new)
            # Earlier releases did not store people's mean probabilities, or the lengths of views and episodes.
            added = set(queries.column_names) - set(old_queries.column_names)
            queries = queries.drop_columns([name for name in added if name.startswith(_ADDED_COLUMNS)])
            yield first_cell(old_queries, queries, QUERIES_FILE)
        yield from self._differing(was.metrics, now.metrics, SUMMARY_FILE)
        for part in ("metrics", "confusion"):
            before, after = self._old_results.get(part, {}), self._new_results.get(part, {})
            yield from self._differing(before, after, f"the {part} of {RESULTS_FILE}")

    def _differing(self, was: Json, now: Json, place: str) -> Iterator[str]:
        """Only the old run's values are compared, since a later release may add more."""
        for name, value in was.items():
            words = name.split("/")
            if "seconds" in words or _agree(value, now.get(name, _ABSENT)):
                continue
            if redefined := set(words) & self._redefined:
                self._not_compared |= redefined
            else:
                yield f"{place}: {name} was {value} and is now {now.get(name, _ABSENT)}"


def _results_of(folder: RunFolder) -> Json:
    path = folder.results / RESULTS_FILE
    return read_versioned_json(path, RESULTS_VERSION) if path.is_file() else {}


def _agree(old: object, new: object) -> bool:
    if isinstance(old, int | float) and isinstance(new, int | float):
        return bool(np.isclose(old, new, rtol=_ROUNDING, atol=_ROUNDING_NEAR_ZERO, equal_nan=True))
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_agree, old, new))
    return old == new


def _possible_causes(old: RunFolder, new: RunFolder) -> list[str]:
    before, after = read_record(old.path), read_record(new.path)
    causes = []
    try:
        verify_results(old, Summary.read(old.path)) if before["bundle"] else verify_run(old.path)
    except UserError as error:
        causes.append(str(error))
    saved, present = before["own_files"], after["own_files"]
    ran = [*(name for name in saved if name.endswith(".py")), *before["listed_files"]]
    if edited := [name for name in ran if name in saved and present.get(name) != saved[name]]:
        causes.append(
            f"The code that ran differs from what the run saved: {', '.join(edited)}. "
            "To run the saved code, add --trust-code and leave out --config-dir."
        )
    summaries = [Summary.read(folder.path) for folder in (old, new)]
    opened = [(summary.made_by or {}).get("opened", {}) for summary in summaries]
    if changed_files := differences(*opened):
        causes.append(f"Files that your code read have changed: {', '.join(changed_files)}.")
    was, now = before["versions"], after["versions"]
    changed = [f"{name} {was.get(name)} -> {now.get(name)}" for name in was | now if was.get(name) != now.get(name)]
    causes.append(f"Versions that differ: {', '.join(changed) or 'none'}.")
    if before["model_keys"] != after["model_keys"]:
        causes.append(f"The model differs: {', '.join(before['model_keys'])} -> {', '.join(after['model_keys'])}.")
    return causes
