"""The two kinds of panel: curves with bands, and rows of intervals. Each is narrow enough for a phone."""

import math
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gr_runner.report.rendering.formats import with_interval
from gr_runner.report.rendering.shapes import (
    FAINT,
    LETTER_WIDTH,
    RULE,
    TEXT_SIZE,
    Area,
    Dashes,
    Dot,
    Line,
    Panel,
    Text,
    text_width,
)

Figure = tuple[float, float, float]
"""A value, and the ends of its interval."""

_WIDTH, _PLOT_HEIGHT = 350, 150
_LINE_HEIGHT = 15
_MARGIN = 16
_LETTER = LETTER_WIDTH * TEXT_SIZE
_MOST_DOTS = 20
_MOST_TICKS = 5


class Curve(NamedTuple):
    x: Sequence[float]
    figures: Sequence[Figure]
    colour: str
    dashes: Dashes = ()


class Row(NamedTuple):
    label: str
    figure: Figure
    colour: str


class _Scale(NamedTuple):
    least: float
    most: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        return self.start + (self.end - self.start) * (value - self.least) / (self.most - self.least)


def curve_panel(title: str, x_label: str, y_label: str, curves: Sequence[Curve], y_range: Sequence[float]) -> Panel:
    """The axis holds `y_range`, and all that is drawn."""
    panel = Panel(_WIDTH, 0, f"{title}: {y_label} by {x_label}".lstrip(": "))
    top = _write(panel, title, 0, _WIDTH)
    top = _write(panel, y_label, top, _WIDTH, FAINT) + 10
    y_ticks = _ticks([*y_range, *(end for curve in curves for figure in curve.figures for end in figure)])
    left = max(len(_spelled(tick)) for tick in y_ticks) * _LETTER + 8
    y = _Scale(y_ticks[0], y_ticks[-1], top + _PLOT_HEIGHT, top)
    for tick in y_ticks:
        panel.shapes.append(Line([(left, y(tick)), (_WIDTH - 4, y(tick))], RULE, 1))
        panel.shapes.append(Text((left - 5, y(tick) + 4), _spelled(tick), "end", FAINT))
    x_ticks = _levels_or_ticks([value for curve in curves for value in curve.x])
    x = _Scale(x_ticks[0], x_ticks[-1], left + 8, _WIDTH - _MARGIN)
    panel.shapes += [Text((x(tick), y.start + 17), _spelled(tick), "middle", FAINT) for tick in x_ticks]
    panel.shapes.append(Text(((x.start + x.end) / 2, y.start + 34), x_label, "middle", FAINT))
    panel.height = y.start + 40

    for curve in curves:
        known = [
            (x(at), y(low), y(high)) for at, (_, low, high) in zip(curve.x, curve.figures, strict=True) if low <= high
        ]
        if len(known) > 1:
            outline = [*((at, low) for at, low, _ in known), *((at, high) for at, _, high in reversed(known))]
            panel.shapes.append(Area(outline, curve.colour))
        elif known:
            panel.shapes.append(Line([(known[0][0], end) for end in known[0][1:]], curve.colour, 1))
    for curve in curves:
        points = [(x(at), y(figure[0])) for at, figure in zip(curve.x, curve.figures, strict=True)]
        if curve.dashes and len(points) == 1:
            points = [(x.start, points[0][1]), (x.end, points[0][1])]
        panel.shapes.append(Line(points, curve.colour, 1.2 if curve.dashes else 1.8, curve.dashes))
        if not curve.dashes and len(points) <= _MOST_DOTS:
            panel.shapes += [Dot(point, curve.colour) for point in points]
    return panel


def interval_panel(x_label: str, rows: Sequence[Row], marks_zero: bool = False) -> Panel:
    """Each label is above its interval, so that it can be as long as the panel is wide."""
    panel = Panel(_WIDTH, 0, f"{x_label}, with 95% intervals")
    ticks = _ticks([*(end for row in rows for end in row.figure), *([0.0] if marks_zero else [])])
    x, top = _Scale(ticks[0], ticks[-1], _MARGIN + 4, _WIDTH - _MARGIN - 4), 0.0
    for label, (value, low, high), colour in rows:
        figure = with_interval(value, low, high)
        bottom = _write(panel, label, top, _WIDTH - (len(figure) + 1) * _LETTER * 0.9)
        panel.shapes.append(Text((_WIDTH, bottom - 3), figure, "end", FAINT))
        middle = bottom + 7
        panel.shapes.append(Line([(x.start, middle), (x.end, middle)], RULE, 1))
        panel.shapes += [Line([(x(tick), middle - 4), (x(tick), middle + 4)], RULE, 1) for tick in ticks]
        if marks_zero:
            panel.shapes.append(Line([(x(0), middle - 7), (x(0), middle + 7)], FAINT, 1.4))
        if low <= high:
            panel.shapes.append(Line([(x(low), middle), (x(high), middle)], colour, 3))
        panel.shapes.append(Dot((x(value), middle), colour, 4.5))
        top = middle + 11
    panel.shapes += [Text((x(tick), top + 10), _spelled(tick), "middle", FAINT) for tick in ticks]
    panel.height = _write(panel, x_label, top + 14, _WIDTH, FAINT, is_centred=True) + 4
    return panel


def _write(panel: Panel, words: str, top: float, width: float, colour: str = "", is_centred: bool = False) -> float:
    """Wrapped to the width. Returns where the text ends."""
    letter = max(_LETTER, text_width(words) / max(1, len(words)))
    for line in textwrap.wrap(words, max(8, int(width / letter))):
        top += _LINE_HEIGHT
        text = Text((width / 2, top - 3), line, "middle") if is_centred else Text((0, top - 3), line)
        panel.shapes.append(text._replace(colour=colour or text.colour))
    return top


def _ticks(values: Sequence[float]) -> list[float]:
    """Round numbers, from at most the least value to at least the greatest."""
    finite = [value for value in values if math.isfinite(value)] or [0.0]
    least, most = min(finite), max(finite)
    if math.isclose(least, most, rel_tol=1e-6, abs_tol=1e-9):
        least, most = least - (abs(least) or 1) / 10, most + (abs(most) or 1) / 10
    power = 10 ** math.floor(math.log10((most - least) / _MOST_TICKS))
    step = next(power * size for size in (1, 2, 5, 10) if (most - least) / (power * size) <= _MOST_TICKS + 1e-9)
    return [number * step for number in range(math.floor(least / step + 1e-9), math.ceil(most / step - 1e-9) + 1)]


def _levels_or_ticks(values: Sequence[float]) -> list[float]:
    """The values themselves, if there is room to write them all."""
    levels = sorted(set(values))
    room = (max(len(_spelled(level)) for level in levels) + 1) * _LETTER / (_WIDTH - 4 * _MARGIN)
    if len(levels) > 1 and np.diff(levels).min() >= room * (levels[-1] - levels[0]):
        return levels
    return _ticks(levels)


def _spelled(value: float) -> str:
    for size, letter in ((1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.4g}{letter}"
    return f"{value:z.4g}"
