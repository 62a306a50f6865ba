"""Decides which spellings in a column of a log are one name.

Spacing and the way an accent is stored never tell two names apart. Letter case, the form of a character and a final dot
do so only in codes, such as the symbols a and A, and not in words, such as Boil and boil.
"""

import re
import statistics
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection

import pandas as pd

from gr_runner.data.readers.goals import INVISIBLE, listed, spelling_key
from gr_runner.data.readers.tables.table import clean_names
from gr_runner.tools.files import spreadsheet_text

_MOST_LETTERS_IN_A_CODE = 2


def one_spelling(cells: pd.Series, plural: str, notes: list[str], known: Collection[str] = ()) -> pd.Series:
    """Gives each name its commonest spelling, or the one in `known`. `plural` is the noun for the notes."""
    cells = clean_names(cells)
    as_written = cells.value_counts().to_dict()
    tidied = {text: tidy(str(text)) for text in as_written}
    counts = Counter(dict.fromkeys(known, len(cells) + 1))
    for text, count in as_written.items():
        counts[tidied[text]] += count
    groups = defaultdict(list)
    for name in sorted(counts, key=lambda name: (counts[name], name), reverse=True):
        groups[spelling_key(name)].append(name)
    rivals = [group for group in groups.values() if len(group) > 1]
    are_codes = bool(rivals) and _are_codes([name for name in groups if name], rivals)
    usual, kept_apart = dict[str, str](), list[str]()
    for group in rivals:
        if are_codes or _letters(group[0]) <= 1:
            kept_apart += group
        else:
            usual |= {name: group[0] for name in group if name not in known}
    spelled = {text: usual.get(name, name) for text, name in tidied.items()}
    if kept_apart:
        notes.append(
            f"These {plural} are spelt nearly alike, but look like codes and are kept apart: {listed(kept_apart)}."
        )
    if changed := sorted(str(text) for text, name in spelled.items() if text not in (name, spreadsheet_text(name))):
        example = f"{changed[0]!r} is read as {spelled[changed[0]]!r}"
        notes.append(f"Tidied the spelling of the {plural} {listed(changed)}. For example, {example}.")
    return cells if all(text == name for text, name in spelled.items()) else cells.map(spelled)


def tidy(text: str) -> str:
    """With single spaces, and without the apostrophe that keeps a spreadsheet from running a name as a formula."""
    text = " ".join(unicodedata.normalize("NFC", re.sub(INVISIBLE, "", text)).split())
    return text[1:] if text.startswith("'") and spreadsheet_text(text[1:]) == text else text


def _are_codes(names: list[str], rivals: list[list[str]]) -> bool:
    """Whether most names are too short for words, or two differ as no typing of a word would, such as xQz and xqZ."""
    if statistics.median(map(_letters, names)) <= _MOST_LETTERS_IN_A_CODE:
        return True
    return any(len({name[1:] for name in group if not _has_the_case_of_words(name)}) > 1 for group in rivals)


def _has_the_case_of_words(name: str) -> bool:
    return all(word in (word.lower(), word.upper(), word.capitalize()) for word in re.findall(r"[^\W\d_]+", name))


def _letters(name: str) -> int:
    return sum(map(str.isalpha, name))
