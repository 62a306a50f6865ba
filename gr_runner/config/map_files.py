"""Reading a map: a Moving AI `.map`, a text layout, or an image."""

import re
import warnings
from pathlib import Path

import numpy as np

from gr_runner.config.yaml_files import decode
from gr_runner.errors import ConfigError, shortened

BLOCKED, FREE, START = 0, 1, 2
MAX_SIDE = 2048

_GROUND, _WALLS = ".G", "#@OTWXx"
_MOVING_AI_MARKS = {**dict.fromkeys(_GROUND + "S", FREE), **dict.fromkeys(_WALLS, BLOCKED)}  # S is swamp there.
_LAYOUT_MARKS = {**_MOVING_AI_MARKS, "~": BLOCKED, "S": START}
_HEADER_LINE = re.compile(r"(type|height|width)[\s:=]+(\S+)|map", re.IGNORECASE)
_IMAGE_ENDINGS = (".png", ".pgm", ".pbm", ".ppm", ".bmp", ".gif", ".jpg", ".jpeg", ".tif", ".tiff", ".webp")
_LONGEST_TEXT = 5 * MAX_SIDE**2  # Bytes, with room for UTF-16 and line ends.


def read_map(path: Path) -> np.ndarray:
    """(rows, columns) of BLOCKED, FREE and START."""
    if path.suffix.lower() in _IMAGE_ENDINGS:
        return _with_floor(_read_image(path), str(path))
    if path.stat().st_size > _LONGEST_TEXT:
        raise ConfigError(f"{path} is too large for a map of {MAX_SIDE:,} cells a side. Use a part of it.")
    return parse_map(decode(path, _LONGEST_TEXT), str(path))


def parse_map(text: str, name: str) -> np.ndarray:
    numbered = enumerate(re.split(r"\r\n|\r|\n", text.removesuffix("\x1a")), start=1)
    lines, header = [(number, line.strip()) for number, line in numbered if line.strip()], {}
    if not lines:
        raise ConfigError(f"{name} is empty. A map is rows of # for a wall and . for floor.")
    while lines and (match := _HEADER_LINE.fullmatch(lines[0][1])):
        header[(match[1] or "map").lower()] = match[2]
        lines.pop(0)
    width = _declared_width(header, len(lines), name) if header else len(lines[0][1])
    _check_size(width, len(lines), name)
    for number, line in lines:
        if len(line) != width:
            raise ConfigError(
                f"{name}, line {number}: this row has {len(line)} cells, and the map is {width} wide. "
                "Give all rows the same length."
            )
    return _with_floor(_cells(lines, _MOVING_AI_MARKS if header else _LAYOUT_MARKS, name), name)


def _declared_width(header: dict[str, str], rows: int, name: str) -> int:
    if not all(re.fullmatch("[0-9]{1,9}", header.get(key, "")) for key in ("width", "height")):
        raise ConfigError(f"{name}: its header needs the lines `height ROWS` and `width COLUMNS`, in whole numbers.")
    width, height = int(header["width"]), int(header["height"])
    _check_size(width, height, name)
    if height != rows:
        raise ConfigError(f"{name}: its header says height {height}, and {rows} rows follow. Is the file whole?")
    return width


def _check_size(width: int, height: int, name: str) -> None:
    if not 0 < min(width, height) <= max(width, height) <= MAX_SIDE:
        raise ConfigError(
            f"{name} is {width:,} × {height:,} cells, and a map may have 1 to {MAX_SIDE:,} a side. "
            "Scale it down, or use a part of it."
        )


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


def _read_image(path: Path) -> np.ndarray:
    """A pixel that is darker than middle grey is blocked. A transparent one is free."""
    from PIL import Image, ImageOps

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as opened:
            _check_size(*opened.size, str(path))
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith("I"):  # 16 bits, which `convert` would clip instead of scale.
                return (np.asarray(image) >= 2**15).astype(np.uint8)
            on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
            return (np.asarray(on_white.convert("L")) >= 2**7).astype(np.uint8)
    except Image.DecompressionBombError:
        raise ConfigError(f"{path} has far more than {MAX_SIDE:,} pixels a side. Scale it down.") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise ConfigError(
            f"{path} cannot be read as an image ({shortened(str(error))}). Save it again as PNG."
        ) from None


def _with_floor(cells: np.ndarray, name: str) -> np.ndarray:
    if np.count_nonzero(cells) < 2:
        raise ConfigError(f"{name} has no room to move in. Floor is . in text, and light in an image.")
    return cells
