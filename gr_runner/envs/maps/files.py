"""Reading a map: a Moving AI `.map`, a text layout, or an image."""

import math
import re
from pathlib import Path

import charset_normalizer
import numpy as np

from gr_runner.envs.maps.images import MAX_SIDE, check_size, free_pixels
from gr_runner.errors import ConfigError

BLOCKED, FREE, START, LAVA = 0, 1, 2, 3  # Only MiniGrid tells lava from a wall.

_GROUND, _WALLS = ".G", "#@OTWXx"
_MOVING_AI_MARKS = {**dict.fromkeys(_GROUND + "S", FREE), **dict.fromkeys(_WALLS, BLOCKED)}  # Its S is swamp.
_LAYOUT_MARKS = {**_MOVING_AI_MARKS, "~": BLOCKED, "S": START}
_HEADER_LINE = re.compile(r"(type|height|width)[\s:=]+(\S+)|map", re.IGNORECASE)
_IMAGE_ENDINGS = (".png", ".pgm", ".pbm", ".ppm", ".bmp", ".gif", ".jpg", ".jpeg", ".tif", ".tiff", ".webp")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_MAX_BYTES = 5 * MAX_SIDE**2  # With room for UTF-16 and line ends.


def read_map(path: Path) -> np.ndarray:
    """The map as (rows, columns) of BLOCKED, FREE and START."""
    if path.suffix.lower() in _IMAGE_ENDINGS:
        return require_free_cells(free_pixels(path).astype(np.uint8), str(path))
    return parse_map(read_lines(path), str(path))


def read_lines(path: Path) -> list[str]:
    """The lines of a map or of a scenario file."""
    if path.stat().st_size > _MAX_BYTES:
        raise ConfigError(f"{path} is too large for a map of {MAX_SIDE:,} cells a side. Use a part of it.")
    # Without the threshold, a file that is nearly all punctuation would not count as text.
    text = charset_normalizer.from_path(path, threshold=math.inf, cp_isolation=_ENCODINGS).best()
    if text is None:
        raise ConfigError(f"{path} is no text file. Save it as UTF-8.")
    return str(text).removesuffix("\x1a").splitlines()  # DOS editors end a file with that character.


def parse_map(text_lines: list[str], name: str) -> np.ndarray:
    """Read a text map. With a header it is in the Moving AI format, and without one it is a layout."""
    lines = [(number, line.strip()) for number, line in enumerate(text_lines, start=1) if line.strip()]
    header = {}
    if not lines:
        raise ConfigError(f"{name} is empty. A map is rows of # for a wall and . for floor.")
    while lines and (match := _HEADER_LINE.fullmatch(lines[0][1])):
        header[(match[1] or "map").lower()] = match[2]
        lines.pop(0)
    width = _declared_width(header, len(lines), name) if header else len(lines[0][1])
    check_size(width, len(lines), name)
    for number, line in lines:
        if len(line) != width:
            raise ConfigError(
                f"{name}, line {number}: this row has {len(line)} cells, and the map is {width} wide. "
                "Give all rows the same length."
            )
    return require_free_cells(_cells(lines, _MOVING_AI_MARKS if header else _LAYOUT_MARKS, name), name)


def _declared_width(header: dict[str, str], rows: int, name: str) -> int:
    if not all(re.fullmatch("[0-9]{1,9}", header.get(key, "")) for key in ("width", "height")):
        raise ConfigError(f"{name}: its header needs the lines `height ROWS` and `width COLUMNS`, in whole numbers.")
    width, height = int(header["width"]), int(header["height"])
    check_size(width, height, name)
    if height != rows:
        raise ConfigError(f"{name}: its header says height {height}, and {rows} rows follow. Is the file whole?")
    return width


def _cells(lines: list[tuple[int, str]], marks: dict[str, int], name: str) -> np.ndarray:
    table = str.maketrans({mark: chr(value) for mark, value in marks.items()})
    for number, line in lines:
        if unknown := set(line) - set(marks):
            column = min(map(line.index, unknown))
            raise ConfigError(
                f"{name}, line {number}, character {column + 1}: {line[column]!r} is no part of a map. "
                "Draw floor as . and a wall as # or @."
            )
    content = "".join(line for _, line in lines).translate(table).encode()
    return np.frombuffer(content, np.uint8).reshape(len(lines), -1)


def require_free_cells(cells: np.ndarray, name: str) -> np.ndarray:
    """Return the cells, or refuse a map with fewer than two free ones."""
    if np.count_nonzero(cells) < 2:
        raise ConfigError(f"{name} has no room to move in. Floor is . in text, and light in an image.")
    return cells
