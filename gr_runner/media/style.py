"""The colours that all figures share, and the look of those that matplotlib draws."""

import colorsys
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Colour = tuple[float, float, float]
"""Red, green and blue, from 0 to 1."""


def _colours(codes: str) -> list[Colour]:
    return [(red / 255, green / 255, blue / 255) for red, green, blue in map(bytes.fromhex, codes.split())]


def grey(shade: float) -> Colour:
    return shade, shade, shade


BLACK, WHITE = grey(0), grey(1)
BLUES = _colours("f7fbff deebf7 c6dbef 9ecae1 6baed6 4292c6 2171b5 08519c 08306b")
VIRIDIS = _colours("440154 472d7b 3b528b 2c728e 21918c 28ae80 5ec962 addc30 fde725")

_PALETTE = _colours(
    "1f77b4 ff7f0e 2ca02c d62728 9467bd 8c564b e377c2 7f7f7f bcbd22 17becf "  # matplotlib's own ten.
    "000080 00ff00 ffd700 ff00ff 008080 000000 fa8072 800000 006400 40e0d0"
)
_GOLDEN_SHARE = (5**0.5 - 1) / 2  # Hues that are this far apart never repeat, and neighbours differ most.
_SHADES = ((0.85, 0.85), (0.9, 0.55), (0.5, 0.9))  # Saturation and brightness.


def colour(index: int) -> Colour:
    """No two are equal. Beyond twenty, the eye needs labels too."""
    if index < len(_PALETTE):
        return _PALETTE[index]
    return colorsys.hsv_to_rgb(index * _GOLDEN_SHARE % 1, *_SHADES[index % len(_SHADES)])


def shaded(shares: np.ndarray, scale: list[Colour]) -> np.ndarray:
    """RGB bytes for values from 0 to 1."""
    stops = np.linspace(0, 1, len(scale))
    channels = [np.interp(shares, stops, channel) for channel in np.transpose(scale)]
    return np.rint(255 * np.stack(channels, axis=-1)).astype(np.uint8)


def panels(rows: int, columns: int, width: float, height: float, sharey: bool = False) -> tuple["Figure", np.ndarray]:
    """A figure and its grid of axes; the size is that of one panel, in inches.

    It uses no pyplot, so a notebook's backend and open figures are left alone.
    """
    from matplotlib.figure import Figure

    figure = Figure(figsize=(columns * width, rows * height), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, sharey=sharey)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def literal(text: str) -> str:
    """Users' text, kept from being read as mathtext or as a hidden legend entry."""
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")
