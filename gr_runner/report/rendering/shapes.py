"""A drawing as plain shapes, in pixels from its top left, and as SVG for the page. `printing` makes files of it."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Literal, NamedTuple

Point = tuple[float, float]
Dashes = tuple[float, ...]
INK, FAINT, RULE = "#1d232b", "#5b6573", "#dfe3e8"
TEXT_SIZE = 12
LETTER_WIDTH = 0.6
"""On average, for each unit of size."""
AREA_OPACITY = 0.13


def text_width(words: str) -> float:
    """An estimate, in pixels. East Asian letters are as wide as they are high."""
    return TEXT_SIZE * sum(
        1 if unicodedata.east_asian_width(letter) in ("W", "F") else LETTER_WIDTH for letter in words
    )


class Line(NamedTuple):
    points: Sequence[Point]
    colour: str
    width: float = 1.8
    dashes: Dashes = ()


class Area(NamedTuple):
    points: Sequence[Point]
    colour: str


class Dot(NamedTuple):
    at: Point
    colour: str
    radius: float = 2.8


class Text(NamedTuple):
    at: Point
    """On its baseline."""
    words: str
    anchor: Literal["start", "middle", "end"] = "start"
    colour: str = INK


Shape = Line | Area | Dot | Text


@dataclass
class Panel:
    width: float
    height: float
    description: str
    shapes: list[Shape] = field(default_factory=list)

    @property
    def svg(self) -> str:
        size = f'viewBox="0 0 {self.width:.0f} {self.height:.0f}" font-size="{TEXT_SIZE}"'
        return f'<svg {size} role="img" aria-label="{escape(self.description)}">{"".join(map(_svg, self.shapes))}</svg>'


class Key(NamedTuple):
    """An entry of a legend."""

    label: str
    colour: str
    dashes: Dashes = ()


class Chart(NamedTuple):
    panels: list[Panel]
    legend: list[Key]
    caption: str


def _svg(shape: Shape) -> str:
    if isinstance(shape, Text):
        place = f'x="{shape.at[0]:.1f}" y="{shape.at[1]:.1f}" text-anchor="{shape.anchor}"'
        return f'<text {place} fill="{shape.colour}">{escape(shape.words)}</text>'
    if isinstance(shape, Dot):
        return f'<circle cx="{shape.at[0]:.1f}" cy="{shape.at[1]:.1f}" r="{shape.radius}" fill="{shape.colour}"/>'
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in shape.points)
    if isinstance(shape, Area):
        return f'<polygon points="{points}" fill="{shape.colour}" opacity="{AREA_OPACITY}"/>'
    dashes = f' stroke-dasharray="{" ".join(map(str, shape.dashes))}"' if shape.dashes else ""
    return f'<polyline points="{points}" fill="none" stroke="{shape.colour}" stroke-width="{shape.width}"{dashes}/>'
