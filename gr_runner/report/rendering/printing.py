"""A chart as PDF and PNG. Only matplotlib's renderers are used: its axes and layout take seconds for a few panels."""

import math
from pathlib import Path
from typing import cast

from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path as Outline
from matplotlib.transforms import Affine2D

from gr_runner.plotting.drawing import styled
from gr_runner.plotting.fonts import families_for, legible
from gr_runner.report.rendering.shapes import (
    AREA_OPACITY,
    TEXT_SIZE,
    Area,
    Chart,
    Dot,
    Line,
    Point,
    Shape,
    Text,
    text_width,
)

_PIXELS_AN_INCH = 100
_POINTS_A_PIXEL = 72 / _PIXELS_AN_INCH
_FONT_SIZE = TEXT_SIZE * _POINTS_A_PIXEL * 0.95  # matplotlib's letters are wider than the page's.
_PNG_DPI = 130
_MOST_COLUMNS = 4
_GAP = 12
_LEGEND_ROW, _LEGEND_STROKE = 20, 24
_SHIFTS = {"start": 0.0, "middle": 0.5, "end": 1.0}

_Placed = list[tuple[Point, Shape]]
"""Shapes, each with the top left of its panel."""


@styled()
def save(chart: Chart, stem: Path) -> None:
    placed, width, height = _arranged(chart)
    figure = Figure(figsize=(width / _PIXELS_AN_INCH, height / _PIXELS_AN_INCH))
    figure.add_artist(_Shapes(placed))
    figure.savefig(stem.with_suffix(".pdf"))
    figure.savefig(stem.with_suffix(".png"), dpi=_PNG_DPI, pil_kwargs={"compress_level": 3})


def texts_of(chart: Chart) -> list[str]:
    return [shape.words for _, shape in _arranged(chart)[0] if isinstance(shape, Text)]


def _arranged(chart: Chart) -> tuple[_Placed, float, float]:
    """The panels in rows, above the legend; and the width and the height of it all."""
    rows = math.ceil(len(chart.panels) / _MOST_COLUMNS)
    columns, step = math.ceil(len(chart.panels) / rows), max(panel.width for panel in chart.panels) + _GAP
    placed: _Placed = []
    top: float = _GAP
    for start in range(0, len(chart.panels), columns):
        row = chart.panels[start : start + columns]
        placed += [((_GAP + number * step, top), shape) for number, panel in enumerate(row) for shape in panel.shapes]
        top += max(panel.height for panel in row) + _GAP
    lengths = [_LEGEND_STROKE + 2 * _GAP + text_width(legible(key.label)) for key in chart.legend]
    width, left = max([columns * step, *lengths]) + _GAP, float(_GAP)
    for key, length in zip(chart.legend, lengths, strict=True):
        if left + length > width:
            left, top = _GAP, top + _LEGEND_ROW
        placed.append(((left, top), Line([(0, 4), (_LEGEND_STROKE, 4)], key.colour, dashes=key.dashes)))
        placed.append(((left, top), Text((_LEGEND_STROKE + 6, 8), key.label)))
        left += length
    return placed, width, top + _LEGEND_ROW * bool(chart.legend)


class _Shapes(Artist):
    def __init__(self, placed: _Placed) -> None:
        super().__init__()
        self._placed = placed

    def draw(self, renderer: RendererBase) -> None:
        scale = cast(float, renderer.points_to_pixels(_POINTS_A_PIXEL))
        height = renderer.get_canvas_width_height()[1]
        for origin, shape in self._placed:
            to_canvas = Affine2D().translate(*origin).scale(scale, -scale).translate(0, height)
            pen = renderer.new_gc()
            pen.set_foreground(shape.colour)
            pen.set_linewidth(shape.width * _POINTS_A_PIXEL if isinstance(shape, Line) else 0)
            if isinstance(shape, Text):
                x, y = to_canvas.transform(shape.at)
                words, font = legible(shape.words), FontProperties(family=families_for(shape.words), size=_FONT_SIZE)
                if shift := _SHIFTS[shape.anchor]:
                    x -= shift * renderer.get_text_width_height_descent(words, font, ismath=False)[0]
                renderer.draw_text(pen, x, height - y if renderer.flipy() else y, words, font, 0)
            elif isinstance(shape, Dot):
                renderer.draw_path(pen, Outline.circle(shape.at, shape.radius), to_canvas, to_rgba(shape.colour))
            elif isinstance(shape, Area):
                renderer.draw_path(pen, Outline(shape.points), to_canvas, to_rgba(shape.colour, AREA_OPACITY))
            else:
                pen.set_dashes(0, [length * _POINTS_A_PIXEL for length in shape.dashes] or None)
                renderer.draw_path(pen, Outline(shape.points), to_canvas)
            pen.restore()
