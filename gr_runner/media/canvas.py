"""Smooth lines, dots and text on a picture, in pixels from its top left.

A run's figures are drawn with these, because matplotlib would take longer than all the rest of a small run.
"""

import functools
import importlib.util
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gr_runner.media.style import BLACK, Colour

TITLE, TEXT, SMALL, TINY = 18, 15, 13, 11
"""Sizes of letters."""
DASHED, DOTTED = (6, 4), (0.5, 4)
"""Lengths of a dash and of a gap."""

_FINENESS = 4  # Shapes are drawn this many times larger and shrunk, which smooths their edges.
_MOST_DRAWN_SINGLY = 5000  # Points.
_FARTHEST = 1e6  # Beyond any picture, and still a 32-bit number when it is enlarged.


class Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int


class Canvas:
    def __init__(self, image: Image.Image, box: Box | None = None) -> None:
        """Lines and polygons are cut off at `box`."""
        self.image, self.box = image, box or Box(0, 0, *image.size)

    def stroke(self, lines: Sequence[np.ndarray], colour: Colour, width: float, opacity: float = 1) -> None:
        """Each line is (points, 2), and breaks where a point is not finite."""
        pieces = [piece for line in lines for piece in _finite_pieces(line)]
        if pieces and (patch := _Patch.around(np.concatenate(pieces), width, _widened(self.box, width / 2))):
            patch.trace(pieces, width)
            self._paint(patch, colour, opacity)

    def dots(self, centres: np.ndarray, colour: Colour, diameter: float, opacity: float = 1) -> None:
        """Those at the edge of the box are drawn whole."""
        centres = centres[self.holds(centres)]
        if len(centres) and (patch := _Patch.around(centres, diameter, Box(0, 0, *self.image.size))):
            patch.stamp(centres, diameter)
            self._paint(patch, colour, opacity)

    def fill(self, corners: np.ndarray, colour: Colour, opacity: float = 1) -> None:
        import cv2

        if patch := _Patch.around(corners, 0, self.box):
            cv2.fillPoly(patch.mask, [patch.fine(corners)], 255)
            self._paint(patch, colour, opacity)

    def block(self, box: Box, colour: Colour) -> None:
        """With sharp edges."""
        self.image.paste(_as_bytes(colour), box)

    def write(
        self,
        words: str,
        place: Sequence[float] | np.ndarray,
        size: int = TEXT,
        colour: Colour = BLACK,
        anchor: tuple[float, float] = (0.5, 0.5),
        upward: bool = False,
    ) -> None:
        """`anchor` is the point of the text that lies at `place`, in shares of its width and height."""
        mask = letters(words, size, upward)
        corner = round(place[0] - anchor[0] * mask.width), round(place[1] - anchor[1] * mask.height)
        self.image.paste(_as_bytes(colour), corner, mask)

    def holds(self, points: np.ndarray) -> np.ndarray:
        left, top, right, bottom = _widened(self.box, 1)
        x, y = points[..., 0], points[..., 1]
        return (x >= left) & (x <= right) & (y >= top) & (y <= bottom)

    def _paint(self, patch: "_Patch", colour: Colour, opacity: float) -> None:
        cover = Image.fromarray(patch.mask).reduce(_FINENESS)
        if opacity < 1:
            cover = cover.point(_fading(opacity))
        self.image.paste(_as_bytes(colour), patch.corner, cover)


class _Patch(NamedTuple):
    """An enlarged mask of the part of a picture that a shape touches."""

    corner: tuple[int, int]
    mask: np.ndarray

    @classmethod
    def around(cls, points: np.ndarray, width: float, within: Box) -> "_Patch | None":
        (x, y), reach = points.T, width / 2 + 1
        left, right = math.floor(max(x.min() - reach, within.left)), math.ceil(min(x.max() + reach, within.right))
        top, bottom = math.floor(max(y.min() - reach, within.top)), math.ceil(min(y.max() + reach, within.bottom))
        if right <= left or bottom <= top:
            return None
        return cls((left, top), np.zeros((_FINENESS * (bottom - top), _FINENESS * (right - left)), np.uint8))

    def fine(self, points: np.ndarray) -> np.ndarray:
        return np.floor((points - self.corner).clip(-_FARTHEST, _FARTHEST) * _FINENESS).astype(np.int32, order="C")

    def trace(self, lines: Sequence[np.ndarray], width: float) -> None:
        import cv2

        is_crowded = sum(map(len, lines)) > _MOST_DRAWN_SINGLY
        thickness = 1 if is_crowded else max(1, round(width * _FINENESS) - 1)  # OpenCV adds a pixel.
        cv2.polylines(self.mask, [self.fine(line) for line in lines], False, 255, thickness)
        if is_crowded:
            self._thicken(width)

    def stamp(self, centres: np.ndarray, diameter: float) -> None:
        import cv2

        if len(centres) > _MOST_DRAWN_SINGLY:
            x, y = self.fine(centres).clip(0, np.subtract(self.mask.shape[::-1], 1)).T
            self.mask[y, x] = 255
            self._thicken(diameter)
        else:
            for centre in self.fine(centres).tolist():
                cv2.circle(self.mask, centre, int(diameter * _FINENESS / 2), 255, cv2.FILLED)

    def _thicken(self, width: float) -> None:
        """At a cost that does not grow with the points. `cv2.dilate` would start threads, and videos need a fork."""
        radius, (rows, columns) = int(width * _FINENESS / 2), self.mask.shape
        thin = np.pad(self.mask, radius)
        for down, across in np.ndindex(2 * radius + 1, 2 * radius + 1):
            if math.hypot(down - radius, across - radius) <= radius + 0.25:
                np.bitwise_or(self.mask, thin[down : down + rows, across : across + columns], out=self.mask)


@functools.cache
def _fading(opacity: float) -> list[int]:
    return [round(level * opacity) for level in range(256)]


def _widened(box: Box, by: float) -> Box:
    margin = math.ceil(by)
    return Box(box.left - margin, box.top - margin, box.right + margin, box.bottom + margin)


def _finite_pieces(line: np.ndarray) -> list[np.ndarray]:
    if np.isfinite(line).all():
        return [line] * bool(len(line))
    ends = np.flatnonzero(np.diff(np.isfinite(line).all(axis=1), prepend=False, append=False))
    return [line[start:stop] for start, stop in ends.reshape(-1, 2)]


def _as_bytes(colour: Colour) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colour)


def dashes(line: np.ndarray, pattern: tuple[float, float]) -> list[np.ndarray]:
    along = np.append(0, np.hypot(*np.diff(line, axis=0).T).cumsum())
    ends = np.arange(0, along[-1], sum(pattern))[:, None] + (0, pattern[0])
    return list(np.stack([np.interp(ends, along, coordinate) for coordinate in line.T], axis=-1))


@functools.lru_cache(maxsize=4096)
def letters(words: str, size: int, upward: bool = False) -> Image.Image:
    """The mask of one line of text. Its height depends on the size alone."""
    font, line = _font(size), "".join(letter if letter.isprintable() else " " for letter in words)
    mask = Image.new("L", (math.ceil(font.getlength(line)) + 2, sum(font.getmetrics())))
    ImageDraw.Draw(mask).text((1, 0), line, 255, font)
    return mask.transpose(Image.Transpose.ROTATE_90) if upward else mask


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """matplotlib's, found without the cost of importing it. Where it has none, Pillow looks among the system's."""
    package = importlib.util.find_spec("matplotlib")
    assert package is not None and package.origin is not None
    return ImageFont.truetype(Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)
