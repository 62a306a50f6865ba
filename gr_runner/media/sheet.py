"""Putting pictures and text together into a figure. Each part is as large as its content, so nothing is cut off."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from gr_runner.media.canvas import TEXT, Canvas, dashes, letters
from gr_runner.media.style import Colour

START, MIDDLE, END = 0, 0.5, 1
"""How parts of different sizes line up."""

_GAP, _MARGIN = 8, 8


class Pen(NamedTuple):
    colour: Colour
    width: float = 2
    pattern: tuple[float, float] | None = None
    dot: float = 0
    """The diameter of a dot at each point."""

    def draw(self, canvas: Canvas, line: np.ndarray) -> None:
        if self.width:
            canvas.stroke(dashes(line, self.pattern) if self.pattern else [line], self.colour, self.width)
        if self.dot:
            canvas.dots(line, self.colour, self.dot)


def blank(width: int, height: int) -> Image.Image:
    return Image.new("RGB", (width, height), "white")


def text(words: str, size: int = TEXT, upward: bool = False) -> Image.Image:
    canvas = Canvas(blank(*letters(words, size, upward).size))
    canvas.write(words, (0, 0), size, anchor=(0, 0), upward=upward)
    return canvas.image


def paragraph(words: str, width: int, size: int = TEXT) -> Image.Image:
    """Centred lines, broken at spaces where there are any."""
    lines = []
    while letters(words, size).width > width and len(words) > 1:
        fitting = max(1, len(words) * width // letters(words, size).width)
        while fitting > 1 and letters(words[:fitting], size).width > width:
            fitting -= 1
        end = space if (space := words.rfind(" ", 0, fitting + 1)) > 0 else fitting
        lines.append(words[:end])
        words = words[end:].lstrip()
    return above([text(line, size) for line in (*lines, words)], gap=0)


def grid(
    rows: Sequence[Sequence[Image.Image]],
    gaps: tuple[int, int] = (_GAP, _GAP),
    align: tuple[float, float] = (START, END),
) -> Image.Image:
    """The first row is the longest. `gaps` and `align` are across and down."""
    widths = [max(row[n].width for row in rows if n < len(row)) for n in range(len(rows[0]))]
    heights = [max(part.height for part in row) for row in rows]
    whole = blank(sum(widths) + gaps[0] * (len(widths) - 1), sum(heights) + gaps[1] * (len(heights) - 1))
    top = 0
    for row, height in zip(rows, heights, strict=True):
        left = 0
        for part, width in zip(row, widths, strict=False):
            corner = left + int(align[0] * (width - part.width)), top + int(align[1] * (height - part.height))
            whole.paste(part, corner)
            left += width + gaps[0]
        top += height + gaps[1]
    return whole


def beside(parts: Sequence[Image.Image], gap: int = _GAP, align: float = MIDDLE) -> Image.Image:
    return grid([parts], (gap, 0), (START, align))


def above(parts: Sequence[Image.Image], gap: int = _GAP, align: float = MIDDLE) -> Image.Image:
    return grid([[part] for part in parts], (0, gap), (align, START))


def legend(entries: Sequence[tuple[str, Pen]], columns: int = 1, size: int = TEXT) -> Image.Image:
    """Read down, then across."""
    keys = [_key(label, pen, size) for label, pen in entries]
    rows = math.ceil(len(keys) / columns)
    return grid([keys[row::rows] for row in range(rows)], (size, size // 4))


def _key(label: str, pen: Pen, size: int) -> Image.Image:
    width, height = letters(label, size).size
    start, middle = 2 * size + size // 2, height // 2
    canvas = Canvas(blank(start + width, height))
    pen._replace(dot=0).draw(canvas, np.array([(2, middle), (2 * size, middle)]))
    if pen.dot:
        canvas.dots(np.array([(size + 1, middle)]), pen.colour, pen.dot)
    canvas.write(label, (start, 0), size, anchor=(0, 0))
    return canvas.image


def as_png(figure: Image.Image) -> bytes:
    import cv2  # Its encoder is quicker than Pillow's.

    pixels = cv2.cvtColor(np.asarray(ImageOps.expand(figure, _MARGIN, "white")), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".png", pixels)[1].tobytes()


def save(figure: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(as_png(figure))
