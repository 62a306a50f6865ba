"""What all figures share: matplotlib's settings, a grid of panels, escaping users' text, and saving as PNG.

Nothing here uses pyplot, so a notebook's backend and open figures are left alone. Sizes are in pixels.
"""

import contextlib
import functools
import io
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from gr_runner.plotting import fonts

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.backends.backend_agg import RendererAgg
    from matplotlib.figure import Figure
    from matplotlib.transforms import Bbox

SMALL, TINY = 9, 8
"""Sizes of letters, in points."""

_DPI = 100
_MARGIN_INCHES = 0.08
_MOST_POINTS = 20_000
_SETTINGS = {
    "figure.dpi": _DPI,
    "font.size": 10.5,
    "text.hinting": "no_hinting",  # Hinting takes much of the time that drawing text takes.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1.0,  # Placing each title automatically would take a fifth of the time.
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "agg.path.chunksize": 5000,  # Agg refuses a longer line that crosses itself very often.
}


@contextlib.contextmanager
def styled(settings: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Apply gr_runner's matplotlib settings in place of the user's. Decorate what makes and saves a figure with it."""
    from matplotlib import style

    with style.context(["default", _SETTINGS, dict(settings or {})]):
        yield


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width / _DPI, height / _DPI))
    FigureCanvasAgg(figure)
    return figure


def panels(
    count: int, columns: int, size: tuple[float, float], gaps: tuple[float, float] = (0, 0)
) -> tuple["Figure", list["Axes"]]:
    """A figure that the panels fill, row by row. Labels and legends lie outside it, and `as_png` makes room for them.

    matplotlib's layout engines would take longer than the drawing itself.
    """
    steps = np.add(size, gaps)
    figure = new_figure(*steps * (columns, math.ceil(count / columns)) - gaps)
    corners = [steps * (number % columns, number // columns) for number in range(count)]
    return figure, [add_panel(figure, left, top, *size) for left, top in corners]


def add_panel(figure: "Figure", left: float, top: float, width: float, height: float) -> "Axes":
    axes = figure.add_axes((*place(figure, left, top + height), width / figure.bbox.width, height / figure.bbox.height))
    axes.spines[:].set_in_layout(False)  # Measuring a spine would compute the ticks again.
    return axes


def place(figure: "Figure", left: float, top: float) -> tuple[float, float]:
    """The figure coordinates of a point, given its pixels to the right of and below the top left corner."""
    return left / figure.bbox.width, 1 - top / figure.bbox.height


def literal(text: str) -> str:
    """Escape a user's text, so that matplotlib reads neither `$` as mathtext nor `_` as hiding a legend entry."""
    return " " * text.startswith("_") + fonts.legible(text).replace("$", r"\$")


def thinned(points: np.ndarray, most: int = _MOST_POINTS) -> np.ndarray:
    """At most `most` evenly spaced rows, including the first and the last."""
    return points if len(points) <= most else points[np.linspace(0, len(points) - 1, most).round().astype(int)]


def as_png(figure: "Figure") -> bytes:
    """The figure as a PNG file that is just large enough for its labels and legends."""
    choose_fonts(figure)
    file = io.BytesIO()
    figure.savefig(file, format="png", bbox_inches=_extent(figure), pil_kwargs={"compress_level": 3})
    return file.getvalue()


def save(figure: "Figure", path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(as_png(figure))


def as_array(figure: "Figure", axes: "Axes") -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """The figure as an RGB image, and a function from (points, 2) in the axes' data to their pixel column and row."""
    with Image.open(io.BytesIO(as_png(figure))) as image:
        pixels = np.array(image.convert("RGB"))
    corner = _extent(figure).min * _DPI
    return pixels, lambda points: (axes.transData.transform(points) - corner) * (1, -1) + (0, len(pixels))


def _extent(figure: "Figure") -> "Bbox":
    return figure.get_tightbbox(_measuring_renderer()).padded(_MARGIN_INCHES)


@functools.cache
def _measuring_renderer() -> "RendererAgg":
    """matplotlib keeps the sizes of texts for each renderer, so figures that share one measure a label only once."""
    from matplotlib.backends.backend_agg import RendererAgg

    return RendererAgg(1, 1, _DPI)


def choose_fonts(figure: "Figure") -> None:
    """Give each text the font families that have its letters."""
    from matplotlib.text import Text

    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            text.set_fontfamily([*fonts.families_for(text.get_text()), "sans-serif"])
