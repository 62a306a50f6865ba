"""Names for a sweep's jobs in MLflow's run list, which shows only about the first 20 characters of each."""

import re
from collections.abc import Sequence

_BEFORE_A_KEY = re.compile(r" (?=[\w./@]+=)")
_BEFORE_A_WORD = re.compile(r" (?!\d+(?: |$))")
_NUMBER_OF_A_REPEAT = re.compile(r"\S*seed=|\w+ \d+$")
_OPTION_NAME = re.compile(r"(?!(true|false|null|none)$)[^\W\d]", re.IGNORECASE)


def run_list_names(names: Sequence[str]) -> list[str]:
    """Each starts with its job's number, so that no two look alike however long their values are."""
    return [f"{number}: {label}" for number, label in enumerate(run_list_labels(names))]


def run_list_labels(names: Sequence[str]) -> list[str]:
    """Keeps the whole words in which jobs' names differ. Short values come first, and seeds last.

    Example:
        `env=point_maze_four_rooms recognizer=bayes seed=0` becomes `bayes four_rooms seed=0`, if the other jobs'
        environment is `point_maze_obstacles`.
    """
    jobs = list(map(_values, names))
    keys = list(dict.fromkeys(key for job in jobs for key in job))
    varying = [key for key in keys if len({job.get(key) for job in jobs}) > 1] or keys
    endings = [str(key).rpartition(".")[2] for key in varying]
    labels = {}
    for key, ending in zip(varying, endings, strict=True):
        title = "" if isinstance(key, int) else f"{ending if endings.count(ending) == 1 else key}="
        labels[key] = _labels(title, {job[key] for job in jobs if key in job})
    varying.sort(key=lambda key: max((bool(_NUMBER_OF_A_REPEAT.match(x)), len(x)) for x in labels[key].values()))
    return [" ".join(labels[key][job[key]] for key in varying if key in job) for job in jobs]


def _values(name: str) -> dict[str | int, str]:
    """By key. A benchmark names a job by values alone, as in `parking L1 bayes seed 3100`, so those are numbered."""
    if re.match(r"\S+=", name):
        return {key: value for key, _, value in (part.partition("=") for part in _BEFORE_A_KEY.split(name))}
    return dict(enumerate(_BEFORE_A_WORD.split(name)))


def _labels(title: str, values: set[str]) -> dict[str, str]:
    """A name needs neither its key's `title` nor the first words that all names share. A number needs the title."""
    prefixes = [min(values)[: end.end()] for end in re.finditer("[_/]", min(values))]
    shared = [len(p) for p in prefixes if all(v.startswith(p) and _OPTION_NAME.match(v[len(p) :]) for v in values)]
    start = max(shared) if shared and len(values) > 1 else 0
    return {value: value[start:] if _OPTION_NAME.match(value[start:]) else title + value for value in values}
