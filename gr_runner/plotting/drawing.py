"""What all figures share: matplotlib's settings, a grid of panels, escaping users' text, and saving as PNG.

Nothing here uses pyplot, so a notebook's backend and open figures are left alone. Sizes are in pixels.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gr_runner.plotting import fonts

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.backends.backend_agg import RendererAgg
    from matplotlib.figure import Figure

SMALL, TINY = 9, 8
"""Sizes of letters, in points."""

_DPI = 100
_FIRST_MARGIN, _WIDEST_MARGIN = 230, 2000
_BORDER = 8  # What is kept of a margin, beyond the outermost ink.
_WIDEST_GAP = 50  # A legend's columns are less far apart, so ink this near the edge may go on beyond the edge.
_WHITE = 0xFFFFFFFF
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
    "pdf.fonttype": 42,  # TrueType. The default is Type 3, which AAAI and IEEE reject.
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
    return figure.add_axes((*place(figure, left, top + height), width / figure.bbox.width, height / figure.bbox.height))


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
    return encode_png(_draw(figure)[0])


def encode_png(pixels: np.ndarray) -> bytes:
    """RGB or RGBA pixels as a PNG file. OpenCV takes half as long as matplotlib's encoder."""
    import cv2

    return cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGBA2BGR))[1].tobytes()


def save(figure: "Figure", path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(as_png(figure))


def as_array(figure: "Figure", axes: "Axes") -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """The figure as an RGB image, and a function from (points, 2) in the axes' data to their pixel column and row."""
    pixels, corner = _draw(figure)
    return pixels[..., :3].copy(), lambda points: (axes.transData.transform(points) - corner) * (1, -1)


def _draw(figure: "Figure") -> tuple[np.ndarray, np.ndarray]:
    """Draw the figure with all its labels. Returns RGBA pixels, and their top left corner in display coordinates.

    The figure is moved to the middle of wide margins and drawn, and the blank part is cut off. A margin that proves too
    narrow is widened. Measuring the labels first, as `bbox_inches="tight"` does, takes nearly as long as drawing them.
    """
    from matplotlib.transforms import Bbox

    choose_fonts(figure)
    margins = np.full((2, 2), _FIRST_MARGIN)  # Left and bottom, then right and top.
    while True:
        body = Bbox.union([figure.bbox, *(axes.bbox for axes in figure.axes)])
        figure.bbox_inches.set_points(figure.bbox_inches.get_points() + np.round(margins[0] - body.min) / _DPI)
        width, height = size = np.ceil(body.size).astype(int) + margins.sum(axis=0)
        renderer, pixels = blank_canvas(width, height)
        figure.draw(renderer)
        is_ink = pixels.view(np.uint32)[::-1, :, 0] != _WHITE
        is_ink[margins[0, 1], margins[0, 0]] = is_ink[-margins[1, 1], -margins[1, 0]] = True  # The body stays whole.
        low, high = np.transpose([np.flatnonzero(is_ink.any(axis=axis))[[0, -1]] for axis in (0, 1)])
        is_too_narrow = (np.array([low, size - high]) < _WIDEST_GAP) & (margins < _WIDEST_MARGIN)
        if not is_too_narrow.any():
            break
        margins[is_too_narrow] *= 3
    (left, bottom), (right, top) = np.maximum(low - _BORDER, 0), np.minimum(high + _BORDER, size)
    return pixels[height - top : height - bottom, left:right], np.array([left, top])


def blank_canvas(width: int, height: int) -> tuple["RendererAgg", np.ndarray]:
    """A renderer, and the white RGBA pixels that it draws on. The next call with this size wipes those pixels."""
    renderer = _renderer(width, height)
    pixels = np.asarray(renderer.buffer_rgba())
    pixels.fill(255)
    return renderer, pixels


@functools.lru_cache(maxsize=8)
def _renderer(width: int, height: int) -> "RendererAgg":
    """matplotlib keeps the sizes of texts for each renderer, so jobs that share one measure a label only once."""
    from matplotlib.backends.backend_agg import RendererAgg

    return RendererAgg(width, height, _DPI)


def choose_fonts(artist: "Artist") -> None:
    """Give each text in the artist the font families that have its letters."""
    from matplotlib.axis import Axis
    from matplotlib.text import Text

    if isinstance(artist, Text) and not artist.get_text().isascii():
        artist.set_fontfamily([*fonts.families_for(artist.get_text()), "sans-serif"])
    # Asking an axis for its children would make all its ticks, even if it is hidden.
    for child in [artist.label, *artist.majorTicks] if isinstance(artist, Axis) else artist.get_children():
        choose_fonts(child)
