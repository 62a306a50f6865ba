"""Telling a row that is commented out from one whose first cell is a name such as #1."""

import re
from collections.abc import Callable, Iterator

from gr_runner.data.readers.tracks.files import Reading, Row
from gr_runner.errors import UserError

COMMENT_MARKS = ("#", "%", "//")

_MARK = re.compile(r"#|%|//")
_PLAINLY_A_COMMENT = re.compile(r"(#|%|//)(\s|$|[#%/=*-])")
_LEAST_CELLS = 3  # A name and two coordinates.


def without_comments(
    rows: Callable[[], Iterator[Row]], reading: Reading, place: str, commented: list[int]
) -> Iterator[Row]:
    """Only the first cell decides. `commented` gets the lines of the comments that have a row's cells.

    A mark with a space after it starts a comment. A mark that is joined to a name is part of the name if every row has
    one, and comments the row out if the name is like those of the unmarked rows. Anything else could be either.
    A name in quotes is always a name.
    """
    unmarked: set[str] | None = None
    for line, cells in rows():
        first = cells[0]
        if not first.startswith(COMMENT_MARKS) or not reading.has_comments:
            yield line, cells
            continue
        if sum(bool(cell.strip()) for cell in cells) < _LEAST_CELLS:
            continue
        if _PLAINLY_A_COMMENT.match(first) and not reading.is_quoted(line):
            if any(re.fullmatch(r"[-+]?[\d.,]+", cell.strip()) for cell in cells[1:]):
                commented.append(line)
            continue
        if unmarked is None:
            unmarked = {_shape(other[0]) for _, other in rows() if not other[0].startswith(COMMENT_MARKS)}
        if not unmarked or reading.is_quoted(line):
            yield line, cells
        elif _shape(_MARK.sub("", first, count=1)) in unmarked:
            commented.append(line)
        else:
            raise UserError(
                f"{place} {line} starts with {first[0]}, so it may be a comment or a row with a name. "
                f"Put a space after the {first[0]} of a comment, and quotes around a name."
            )


def _shape(name: str) -> str:
    """The same for walk1 and walk12, and for any two numbers."""
    return re.sub(r"[-+]?\d[\d.,]*", "0", name.strip())
