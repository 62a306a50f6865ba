"""Escaping users' text for Markdown."""

import re

# An underscore inside a word is no markup, and neither are the brackets of an interval.
_MARKUP = re.compile(r"[\\`*<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|(?<=\])\(|^[-+\[]")
_LIST_NUMBER = re.compile(r"^\d+(?=[.)] )")


def escaped(text: str) -> str:
    return _LIST_NUMBER.sub(r"\g<0>\\", _MARKUP.sub(r"\\\g<0>", re.sub(r"\s+", " ", text)))
