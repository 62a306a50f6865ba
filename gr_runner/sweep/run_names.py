"""Short names for a sweep's jobs, since MLflow shows only the first 20 characters or so."""

import re
from collections.abc import Sequence

from gr_runner.report.grouping import is_number

SHOWN_CHARACTERS = 20
_AXIS_CHARACTERS = 10
_SEED_LETTERS = {"seed": "s", "train.seed": "t", "recognizer.seed": "r"}
_SAY_NOTHING_ALONE = ("true", "false", "null")
_LONGEST_NUMBER = 6
_SHORTEST_WORD = 3


def _swept_values(name: str, swept: Sequence[str]) -> dict[str, str]:
    """What `job_name` was made of."""
    found = re.fullmatch(" ".join(f"{re.escape(key)}=(.*?)" for key in swept), name, re.DOTALL)
    return dict(zip(swept, found.groups(), strict=True)) if found else {}


def run_names(names: Sequence[str], swept: Sequence[str]) -> list[str]:
    """From the jobs' full names, whose widest part is shortened until they fit. If they cannot, a number leads."""
    jobs = [_swept_values(name, swept) for name in names]
    if not all(jobs) or max(map(len, names)) <= SHOWN_CHARACTERS:
        return list(names)
    keys = sorted(swept, key=lambda key: key in _SEED_LETTERS)
    spellings = {key: _spellings(key, list(dict.fromkeys(job[key] for job in jobs))) for key in keys}

    def width(key: str) -> int:
        return max(map(len, spellings[key][0].values()))

    while sum(map(width, keys)) + len(keys) - 1 > SHOWN_CHARACTERS:
        if not (yielding := [key for key in keys if len(spellings[key]) > 1]):
            break
        spellings[max(yielding, key=width)].pop(0)
    short = [" ".join(spellings[key][0][job[key]] for key in keys) for job in jobs]
    if len({name[:SHOWN_CHARACTERS] for name in short}) < len(set(names)):
        return [f"#{number} {name}" for number, name in enumerate(short)]
    return short


def axis_values(names: Sequence[str], swept: Sequence[str]) -> list[dict[str, str]]:
    """Each job's swept values, seeds last, and short enough for an axis on which MLflow cuts and merges long ones."""
    jobs = [_swept_values(name, swept) for name in names]
    if not all(jobs):
        return [{} for _ in jobs]
    shown = {}
    for key in sorted(swept, key=lambda key: key in _SEED_LETTERS):
        values = list(dict.fromkeys(job[key] for job in jobs))
        ways = [
            dict(zip(values, values, strict=True)),
            *([] if all(map(is_number, values)) else _spellings(key, values)),
        ]
        shown[key] = next((way for way in ways if max(map(len, way.values())) <= _AXIS_CHARACTERS), ways[-1])
    return [{key: way[job[key]] for key, way in shown.items()} for job in jobs]


def _spellings(key: str, values: list[str]) -> list[dict[str, str]]:
    """Ways to write a key's values, ever shorter, in each of which they all differ."""
    if key in _SEED_LETTERS:
        return [{value: _SEED_LETTERS[key] + value for value in values}]
    label = key.rpartition(".")[2]
    if all(is_number(value) or value in _SAY_NOTHING_ALONE for value in values):
        ways = [[f"{label[:length].rstrip('_')}={value}" for value in values] for length in range(len(label), 0, -1)]
        ways.append(
            [label[0] + (f"{float(v):.3g}" if is_number(v) and len(v) > _LONGEST_NUMBER else v) for v in values]
        )
    else:
        words = _telling_words(values)
        longest = min(max(len("_".join(each)) for each in words), SHOWN_CHARACTERS)
        lengths = range(longest, min(longest, _SHORTEST_WORD) - 1, -1)
        ways = [[_abbreviated(each, length) for each in words] for length in lengths]
    distinct = [way for way in ways if len(set(way)) == len(values)]
    numbered = [f"{label[:3]}#{number}" for number in range(len(values))]
    if not distinct or max(map(len, distinct[-1])) > SHOWN_CHARACTERS // 2:
        distinct.append(numbered)
    return [dict(zip(values, way, strict=True)) for way in distinct]


def _telling_words(values: Sequence[str]) -> list[list[str]]:
    """Without the words that all start or end with: a folder, `point_maze`, a file's suffix."""
    words = [re.findall(r"\d+\.\d+|[^\W_]+", value) or [value] for value in values]
    for end in (0, -1) if not values[0].startswith("[") else ():
        while min(map(len, words)) > 1 and len({each[end] for each in words}) == 1:
            for each in words:
                each.pop(end)
    return words


def _abbreviated(words: list[str], length: int) -> str:
    """The longest word loses a letter, the last of them first, until they fit. Numbers stay whole."""
    words = list(words)
    while len("_".join(words)) > length:
        places = [place for place, word in enumerate(words) if len(word) > 1 and not word[-1].isdigit()]
        if not places:
            return "".join(words)
        place = max(reversed(places), key=lambda place: len(words[place]))
        words[place] = words[place][:-1]
    return "_".join(words)
