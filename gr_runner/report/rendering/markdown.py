"""Text and tables as Markdown. Users' text stays text."""

import re
from collections.abc import Collection

from gr_runner.report.rendering.table import UNDERLINED, Table, escaped_around

# An underscore inside a word is no markup, and neither are the brackets of an interval.
_MARKUP = re.compile(r"[\\`*<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|(?<=\])\(|^[-+\[]")
_LIST_NUMBER = re.compile(r"^\d+(?=[.)] )")


def escaped(text: str) -> str:
    return _LIST_NUMBER.sub(r"\g<0>\\", _MARKUP.sub(r"\\\g<0>", re.sub(r"\s+", " ", text)))


def captioned(table: Table, formulas: Collection[str]) -> str:
    """The table between its caption and its note. Only the `formulas` are not escaped."""

    def text(label: str) -> str:
        return escaped_around(formulas, label, escaped)

    header, *rows = table.starred(text)
    alignments = ["---"] * table.label_columns + ["---:"] * (len(header) - table.label_columns)
    body = "\n".join(f"| {' | '.join(line)} |" for line in (header, alignments, *rows))
    return f"{text(table.caption)}\n\n{body}\n\n{text(table.note.replace(UNDERLINED, 'Italic:'))}\n"
