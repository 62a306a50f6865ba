"""Explains each term of a page in the first section that uses it. The wording is in `glossary.yaml`."""

import html
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import yaml

from gr_runner.report.loading.runs import StoredRun

MEANINGS = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())

# Tags and code use no terms. A picture's `alt` text stands for the words in the picture.
_NO_PROSE = re.compile(r'<img alt="|" src="[^>]*>|<(?:code|pre)>[^<]*|<[^>]*>')


def listed(labels: Iterable[str], most: int = 4) -> str:
    """As in `a, b and c`. A longer list ends with the number of others."""
    shown = list(labels)
    if len(shown) > most:
        shown[most - 1 :] = [f"{len(shown) - most + 1} others"]
    separator = "; " if any(", " in label for label in shown) else ", "
    return " and ".join(filter(None, [separator.join(shown[:-1]), *shown[-1:]]))


def meaning_of(metric: str) -> str:
    parts = [part for part in MEANINGS["metrics"] if f"/{part}/" in f"/{metric}/"]
    return str(MEANINGS["metrics"][max(parts, key=len)] if parts else MEANINGS["other_metric"].format(metric=metric))


def recognizer_terms(runs: Iterable[StoredRun]) -> dict[str, str]:
    """How each built-in recognizer among the runs works. A user's class may have the name of a built-in one."""
    names = [run.text("recognizer.name") for run in runs if run.text("recognizer._target_").startswith("gr_runner.")]
    return {name: MEANINGS["recognizers"].get(name, "") for name in names}


class Glossary:
    """The terms that one page has yet to explain.

    `page` is `report` or `scoreboard`. `own_terms` are the meanings of the page's own column titles.
    """

    def __init__(self, page: str, own_terms: Mapping[str, str]) -> None:
        words = [(key.split(", "), meaning) for key, meaning in (MEANINGS["words"] | MEANINGS[page]).items()]
        listed = {spelling for spellings, _ in words for spelling in spellings}
        words += [([term], meaning) for term, meaning in own_terms.items() if meaning and term not in listed]
        self._meanings = {spellings[0]: meaning for spellings, meaning in words}
        self._unexplained = {
            spellings[0]: re.compile(rf"(?<![\w.])({'|'.join(map(re.escape, spellings))})s?(?!\w)", re.IGNORECASE)
            for spellings, _ in words
        }

    def new_terms(self, section: str, is_folded: bool = False) -> dict[str, str]:
        """The meanings of the terms that this HTML is the first to use, and of the terms that those meanings use.

        A reader may never open a folded section, so its terms are explained again when they next appear.
        """
        text = html.unescape("\n".join(set(_NO_PROSE.split(section.replace("<wbr>", "")))))
        used: set[str] = set()
        while more := {term for term, pattern in self._unexplained.items() if pattern.search(text)} - used:
            text, used = "\n".join(self._meanings[term] for term in more), used | more
        if not is_folded:
            self._unexplained = {term: pattern for term, pattern in self._unexplained.items() if term not in used}
        return {term: meaning for term, meaning in self._meanings.items() if term in used}
