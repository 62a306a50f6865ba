"""Telling apart runs whose settings look alike, but whose code, files, models or goals are not the same.

A value that stood for different contents gets a number, as in `recognizer=mine (version 2)`. Paths that held the same
content are all labelled with the first of them, so moving a file makes no difference.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from gr_runner.config.env_files import CONTENT_KEY_OF
from gr_runner.report.loading.runs import NO_VALUE, StoredRun, short_key
from gr_runner.storage.people import JUDGEMENTS_KEY
from gr_runner.storage.provenance.identity import MODEL_PARTS, SOFTWARE
from gr_runner.storage.provenance.listed_files import ANSWERS_KEY, is_answer_file
from gr_runner.tools.files import json_digest

Contents = Mapping[str, str]
"""The digests behind a value of the config, by the name of the file, package or list of goals."""

_KEY_OF_CODE = {
    **{part: f"{part}.name" for part in ("env", "actor", "algorithm", "noise", "recognizer")},
    "observe": "observe.modes",
}
_CONTENT_OF_PATH = {
    **CONTENT_KEY_OF,
    **{f"data.{name}": f"data.digests.{name}" for name in ("path", "goals", "train")},
}
_KEYS_OF_QUESTIONS = ("seed", "observe.", "assume.", "data.folds", "data.train")
"""With the episodes, these decide what an outside method was asked and told."""
_MOST_NAMES = 3


def with_versions(runs: Sequence[StoredRun]) -> list[StoredRun]:
    """The runs, which must come oldest first, with version numbers in their labels where contents differ."""
    labelled = _with_answer_files(runs)
    for part, key in _KEY_OF_CODE.items():
        labelled = _numbered(labelled, key, [_code_and_files(run, part) for run in runs])
    for key in (*_CONTENT_OF_PATH, *MODEL_PARTS, JUDGEMENTS_KEY):
        contents = [_at_path(run, key) for run in runs]
        labelled = _numbered(_with_first_paths(labelled, key, contents), key, contents)
    return _numbered(labelled, "env.task", [_task_goals(run) for run in runs])


def with_software(runs: Sequence[StoredRun]) -> list[StoredRun]:
    """The runs with a label for the key `software`: the versions of the packages in which they differ."""
    contents = [run.made_by[SOFTWARE] for run in runs]
    numbers, versions = versions_among(contents)
    differing = _differing(contents)
    texts = [", ".join(f"{name} {version[name]}" for name in differing if name in version) for version in versions]
    return [run.relabelled(SOFTWARE, texts[number] or NO_VALUE) for run, number in zip(runs, numbers, strict=True)]


def versions_among(contents: Sequence[Contents]) -> tuple[list[int], list[dict[str, str]]]:
    """The version number of each of the contents, from 0, and the merged digests of each version.

    Two contents differ only if they give one name different digests. Having different names is no difference, since
    each seed may read a file of its own. Contents that fit several versions belong to the latest.
    """
    numbers: list[int] = []
    versions: list[dict[str, str]] = []
    for content in contents:
        fitting = (number for number in reversed(range(len(versions))) if _agree(content, versions[number]))
        numbers.append(next(fitting, len(versions)))
        if numbers[-1] == len(versions):
            versions.append({})
        versions[numbers[-1]] |= content
    return numbers, versions


def rows_by(runs: Sequence[StoredRun], value_of: Callable[[StoredRun], object]) -> list[list[int]]:
    """The indices of the runs, grouped by `value_of`."""
    rows = defaultdict(list)
    for row, run in enumerate(runs):
        rows[value_of(run)].append(row)
    return list(rows.values())


def _code_and_files(run: StoredRun, part: str) -> Contents:
    """A file of answers goes by its questions and not by its name, since a method needs a file for each seed."""
    return {
        _answers_name(run) if is_answer_file(name) else name: digest
        for name, digest in run.made_by.get(part, {}).items()
    }


def _answers_name(run: StoredRun) -> str:
    settings = run.settings_in(_KEYS_OF_QUESTIONS)
    return f"its answers to the questions {json_digest([run.summary.dataset_digest, settings])[:8]}"


def _with_answer_files(runs: Sequence[StoredRun]) -> list[StoredRun]:
    """Labels a file of answers by its method's name. Two files that answer the same questions add their own names."""
    labelled = list(runs)
    for rows in rows_by(runs, lambda run: run.text("recognizer.name")):
        rows = [row for row in rows if any(map(is_answer_file, runs[row].record["listed_files"]))]
        are_rivals = bool(_differing([_code_and_files(runs[row], "recognizer") for row in rows]))
        for row in rows:
            name, file = runs[row].text("recognizer.name"), runs[row].text(ANSWERS_KEY).rpartition("/")[2]
            label = f"{name} ({file})" if are_rivals else name
            labelled[row] = runs[row].relabelled(ANSWERS_KEY, NO_VALUE).relabelled("recognizer.name", label)
    return labelled


def _agree(content: Contents, version: Contents) -> bool:
    return all(version.get(name, digest) == digest for name, digest in content.items())


def _differing(contents: Sequence[Contents]) -> list[str]:
    """The names that have more than one digest."""
    digests = defaultdict(set)
    for content in contents:
        for name, digest in content.items():
            digests[name].add(digest)
    return sorted(name for name in digests if len(digests[name]) > 1)


def _numbered(runs: Sequence[StoredRun], key: str, contents: Sequence[Contents]) -> list[StoredRun]:
    labelled = list(runs)
    for rows in rows_by(runs, lambda run: run.text(key)):
        differing = set(_differing([contents[row] for row in rows]))
        # A run needs no number if it shares no file with the runs that differ.
        related = {name for row in rows if not differing.isdisjoint(contents[row]) for name in contents[row]}
        rows = [row for row in rows if not related.isdisjoint(contents[row])]
        numbers, versions = versions_among([contents[row] for row in rows])
        for row, number in zip(rows, numbers, strict=True):
            first = runs[rows[numbers.index(number)]]
            text = f"{first.text(key)} (version {number + 1})"
            changed = _differing(versions[number - 1 : number + 1]) if number else []
            labelled[row] = runs[row].relabelled(key, text, _note(key, number, changed, first))
    return labelled


def _note(key: str, number: int, changed: Sequence[str], first: StoredRun) -> str:
    if not changed:
        return ""
    names = ", ".join(changed[:_MOST_NAMES]) + f" and {len(changed) - _MOST_NAMES} more" * (len(changed) > _MOST_NAMES)
    subject = f"{short_key(key)}={first.text(key).rpartition('/')[2]}"
    since = f", first run on {first.started[:16].replace('T', ' at ')} UTC," if first.started else ""
    return f"Version {number + 1} of {subject}{since} differs from version {number} in {names}."


def _with_first_paths(runs: Sequence[StoredRun], key: str, contents: Sequence[Contents]) -> list[StoredRun]:
    first_paths: dict[str, str] = {}
    return [
        run.relabelled(key, first_paths.setdefault(json_digest(content), run.text(key))) if content else run
        for run, content in zip(runs, contents, strict=True)
    ]


def _at_path(run: StoredRun, key: str) -> Contents:
    """The digests of the map, table or model that this key names."""
    if run.text(key) == NO_VALUE:
        return {}
    if (content := run.config.get(_CONTENT_OF_PATH.get(key, ""))) is not None:
        return {"its content": json_digest(content)}
    return run.made_by.get(key, {})


def _task_goals(run: StoredRun) -> Contents:
    """The digest of the task's goals, if the run took its goals from a task."""
    config = run.config
    if config["env.goals"] is not None or config.get("env.random_goals") or config["rollout.name"] == "free":
        return {}
    wanted = f"env.tasks.{config['env.task']}".lower()
    goals = next((goals for key, goals in config.items() if key.lower() == wanted), None)
    return {f"its goals in {config['env.id'] or config['env.name']}": json_digest(goals)} if goals else {}
