"""A canvas with axes, on which things are placed by their values."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from gr_runner.media import sheet
from gr_runner.media.canvas import TEXT, TITLE, Box, Canvas, letters
from gr_runner.media.style import BLACK, Colour, shaded

Tick = tuple[float, str]

_TICK_LENGTH, _PAD, _ROOM_FOR_DOTS = 5, 3, 10
_LEAST_TICK_DISTANCE, _LEAST_LABEL_GAP = 34, 16
_MARGIN_SHARE = 0.05
_LEAST_RELATIVE_SPAN = 1e-9
_PLAIN_POWERS = range(-5, 8)  # Of ten: steps between ticks that are written with no exponent.
_BAR_WIDTH = 14


@dataclass(frozen=True)
class Axis:
    start: float
    """The value at the left, or at the bottom."""
    stop: float
    label: str = ""
    ticks: Sequence[Tick] | None = None
    """None stands for round numbers."""
    is_whole: bool = False
    size: int = TEXT
    """Of the ticks' labels."""
    is_bare: bool = False
    """Ticks with no text, for a panel that shares its neighbour's axis."""

    @classmethod
    def around(cls, values: np.ndarray | Sequence[float], label: str = "", is_whole: bool = False) -> "Axis":
        finite = np.asarray(values, float)[np.isfinite(values)]
        low, high = (finite.min(), finite.max()) if len(finite) else (0, 0)
        margin = _MARGIN_SHARE * (high - low)
        if high - low <= _LEAST_RELATIVE_SPAN * abs(high):
            margin = max(_MARGIN_SHARE * abs(high), is_whole) or 1
        return cls(low - margin, high + margin, label, is_whole=is_whole)

    def shared(self, is_first: bool) -> "Axis":
        return self if is_first else replace(self, label="", is_bare=True)

    def marks(self, pixels: int, is_across: bool) -> Sequence[Tick]:
        ticks = self._round_ticks(pixels, is_across) if self.ticks is None else self.ticks
        return [(value, "") for value, _ in ticks] if self.is_bare else ticks

    def _round_ticks(self, pixels: int, is_across: bool) -> list[Tick]:
        """As many as leave their labels room."""
        low, high = sorted((self.start, self.stop))
        lowest_power = math.floor(math.log10((high - low) * _LEAST_TICK_DISTANCE / pixels))
        for power in itertools.count(max(0, lowest_power) if self.is_whole else lowest_power):
            for step in (10.0**power, 2 * 10.0**power, 5 * 10.0**power):
                if (distance := pixels * step / (high - low)) < max(_LEAST_TICK_DISTANCE, pixels / 10):
                    continue
                numbers = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
                ticks = [(number * step, _spelled(number * step, power)) for number in numbers]
                if not is_across or _widest(ticks, self.size) + _LEAST_LABEL_GAP <= distance:
                    return ticks
        raise AssertionError("some step is long enough")


def _spelled(value: float, power: int) -> str:
    return (f"{value:.{max(0, -power)}f}" if power in _PLAIN_POWERS else f"{value:.12g}").replace("-", "−")


def _widest(ticks: Sequence[Tick], size: int) -> int:
    return max((letters(label, size).width for _, label in ticks if label), default=0)


class Plot(Canvas):
    def __init__(self, image: Image.Image, box: Box, pixels: Callable[[np.ndarray], np.ndarray]) -> None:
        """`pixels` says where in the image (points, 2) values lie."""
        super().__init__(image, box)
        self.pixels = pixels

    @classmethod
    def framed(cls, width: int, height: int, x: Axis, y: Axis) -> "Plot":
        """The size is that within the axes. Labels that would touch are turned upward."""
        across, up = x.marks(width, is_across=True), y.marks(height, is_across=False)
        widest, line = _widest(across, x.size), letters("", TEXT).height
        is_upward = len(across) * (widest + _PAD) > width and x.ticks is not None
        depth = widest if is_upward else letters("", x.size).height
        overhang = max(_ROOM_FOR_DOTS, 0 if is_upward else _overhang(across, x, width))
        left = max(overhang, bool(y.label) * (line + _PAD) + _widest(up, y.size) + _PAD + _TICK_LENGTH + 1)
        below = bool(x.label) * (line + _PAD) + bool(across) * (depth + _PAD + _TICK_LENGTH) + 1
        top = max(_ROOM_FOR_DOTS, (letters(y.label, TEXT).width - height) // 2)
        box = Box(left, top, left + width, top + height)
        origin, scale = (x.start, y.start), (width / (x.stop - x.start), -height / (y.stop - y.start))
        image = sheet.blank(box.right + overhang, box.bottom + max(below, top))
        plot = cls(image, box, lambda points: (np.asarray(points, float) - origin) * scale + (box.left, box.bottom))

        plot.block(Box(left - 1, top, left, box.bottom + 1), BLACK)
        plot.block(Box(left, box.bottom, box.right, box.bottom + 1), BLACK)
        for value, label in across:
            at, end = round(plot.pixels(np.array([value, y.start]))[0]), box.bottom + 1 + _TICK_LENGTH
            plot.block(Box(at - 1, box.bottom, at, end), BLACK)
            plot.write(label, (at, end + _PAD), x.size, anchor=(0.5, 0), upward=is_upward)
        for value, label in up:
            at, end = round(plot.pixels(np.array([x.start, value]))[1]), left - 1 - _TICK_LENGTH
            plot.block(Box(end, at, left, at + 1), BLACK)
            plot.write(label, (end - _PAD, at), y.size, anchor=(1, 0.5))
        plot.write(x.label, (left + width / 2, box.bottom + below), anchor=(0.5, 1))
        plot.write(y.label, (0, top + height / 2), anchor=(0, 0.5), upward=True)
        return plot

    def copy(self) -> "Plot":
        return Plot(self.image.copy(), self.box, self.pixels)

    def at(self, x: np.ndarray | Sequence[float], y: np.ndarray | Sequence[float]) -> np.ndarray:
        return self.pixels(np.column_stack([x, y]))

    def show(self, picture: np.ndarray, extent: Sequence[float]) -> None:
        """RGB or RGBA bytes, with their left, right, bottom and top. Cells stay sharp."""
        (left, bottom), (right, top) = np.rint(self.at(extent[:2], extent[2:])).astype(int).tolist()
        picture = picture[:: 1 if top <= bottom else -1, :: 1 if left <= right else -1]
        size = max(1, abs(right - left)), max(1, abs(bottom - top))
        is_shrunk = size[0] < picture.shape[1] or size[1] < picture.shape[0]
        image = Image.fromarray(picture).resize(size, Image.Resampling.BOX if is_shrunk else Image.Resampling.NEAREST)
        self.image.paste(image, (min(left, right), min(top, bottom)), image if image.mode == "RGBA" else None)

    def titled(self, title: str, size: int = TITLE, under_title: Image.Image | None = None) -> Image.Image:
        heading = sheet.paragraph(title, self.image.width, size)
        if under_title is not None:
            heading = sheet.above([heading, under_title], _PAD)
        whole = sheet.blank(max(self.image.width, heading.width), heading.height + self.image.height)
        centred = (self.box.left + self.box.right - heading.width) // 2
        whole.paste(heading, (max(0, min(centred, whole.width - heading.width)), 0))
        whole.paste(self.image, (0, heading.height))
        return whole


def _overhang(ticks: Sequence[Tick], axis: Axis, pixels: int) -> int:
    """How far a label reaches beyond an end of the axis."""
    shares = [(value - axis.start) / (axis.stop - axis.start) for value, _ in ticks]
    widths = [letters(label, axis.size).width for _, label in ticks]
    reaches = [width / 2 - min(share, 1 - share) * pixels for share, width in zip(shares, widths, strict=True)]
    return math.ceil(max(reaches, default=0))


def colour_bar(scale: list[Colour], axis: Axis, height: int) -> Image.Image:
    height = max(height, letters(axis.label, TEXT).width)
    plot = Plot.framed(_BAR_WIDTH, height, Axis(0, 1, ticks=()), axis)
    plot.show(shaded(np.linspace(1, 0, height)[:, None], scale), (0, 1, axis.start, axis.stop))
    return plot.image
