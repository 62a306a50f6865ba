"""Names for a sweep's jobs in MLflow's run list, which shows only the start of each."""

import itertools
import re
from collections.abc import Sequence

_VISIBLE_CHARACTERS = (14, 20)  # Of a nested run in a new browser, and of any other run.
_BEFORE_A_KEY = re.compile(r" (?=[\w./@]+=)")
_BEFORE_A_WORD = re.compile(r" (?!\d+(?: |$))")
_REPEAT = re.compile(r"(?:\S*seed=|\w+ )(\d+)$")
_OPTION_NAME = re.compile(r"(?!(true|false|null|none)$)[^\W\d]", re.IGNORECASE)


def run_list_names(names: Sequence[str]) -> list[str]:
    """The jobs' labels, with as little in front as makes their visible parts differ.

    That is nothing; or else the seed, as in `0 bayes four_rooms seed=0`; or else the job's number and a colon.
    """
    columns = _columns(names)
    seeds = [[_REPEAT.sub(r"\1", word) for word in column] for column in columns if _is_of_repeats(column)]
    for width, labels in itertools.product(_VISIBLE_CHARACTERS, (_joined(columns), _joined([*seeds, *columns]))):
        if len({label[:width].rstrip() for label in labels}) == len(names):
            return labels
    return [f"{number}: {label}" for number, label in enumerate(_joined(columns))]


def run_list_labels(names: Sequence[str]) -> list[str]:
    """Keeps the whole words in which jobs' names differ. Short values come first, and seeds last.

    Example:
        `env=point_maze_four_rooms recognizer=bayes seed=0` becomes `bayes four_rooms seed=0`, if the other jobs'
        environment is `point_maze_obstacles`.
    """
    return _joined(_columns(names))


def _columns(names: Sequence[str]) -> list[list[str]]:
    """For each key that varies, each job's word. That is empty if the job lacks the key."""
    jobs = list(map(_values, names))
    keys = list(dict.fromkeys(key for job in jobs for key in job))
    varying = [key for key in keys if len({job.get(key) for job in jobs}) > 1] or keys
    endings = [str(key).rpartition(".")[2] for key in varying]
    columns = []
    for key, ending in zip(varying, endings, strict=True):
        title = "" if isinstance(key, int) else f"{ending if endings.count(ending) == 1 else key}="
        words = _words(title, {job[key] for job in jobs if key in job})
        columns.append([words[job[key]] if key in job else "" for job in jobs])
    return sorted(columns, key=lambda column: (_is_of_repeats(column), max(map(len, column))))


def _is_of_repeats(column: Sequence[str]) -> bool:
    return any(map(_REPEAT.match, column))


def _joined(columns: Sequence[Sequence[str]]) -> list[str]:
    return [" ".join(filter(None, words)) for words in zip(*columns, strict=True)]


def _values(name: str) -> dict[str | int, str]:
    """By key. A benchmark names a job by values alone, as in `parking L1 bayes seed 3100`, so those are numbered."""
    if re.match(r"\S+=", name):
        return {key: value for key, _, value in (part.partition("=") for part in _BEFORE_A_KEY.split(name))}
    return dict(enumerate(_BEFORE_A_WORD.split(name)))


def _words(title: str, values: set[str]) -> dict[str, str]:
    """A name needs neither its key's `title` nor the first words that all names share. A number needs the title."""
    prefixes = [min(values)[: end.end()] for end in re.finditer("[_/]", min(values))]
    shared = [len(p) for p in prefixes if all(v.startswith(p) and _OPTION_NAME.match(v[len(p) :]) for v in values)]
    start = max(shared) if shared and len(values) > 1 else 0
    return {value: value[start:] if _OPTION_NAME.match(value[start:]) else title + value for value in values}
