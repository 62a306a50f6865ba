"""The look that all figures share. They use no pyplot, so a notebook's backend and open figures are left alone."""

import colorsys
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

_PALETTE = colormaps["tab10"]
_FURTHER_COLOURS = ("navy", "lime", "gold", "fuchsia", "teal", "black", "salmon", "maroon", "darkgreen", "turquoise")
_GOLDEN_SHARE = (5**0.5 - 1) / 2  # Hues that are this far apart never repeat, and neighbours differ most.
_SHADES = ((0.85, 0.85), (0.9, 0.55), (0.5, 0.9))  # Saturation and brightness.


def colour(index: int) -> tuple[float, float, float]:
    """No two are equal. Beyond twenty, the eye needs labels too."""
    if index < _PALETTE.N:
        return _PALETTE(index)[:3]
    if index < _PALETTE.N + len(_FURTHER_COLOURS):
        return to_rgb(_FURTHER_COLOURS[index - _PALETTE.N])
    return colorsys.hsv_to_rgb(index * _GOLDEN_SHARE % 1, *_SHADES[index % len(_SHADES)])


def panels(rows: int, columns: int, width: float, height: float, sharey: bool = False) -> tuple[Figure, np.ndarray]:
    """A figure and its grid of axes; the size is that of one panel, in inches."""
    figure = Figure(figsize=(columns * width, rows * height), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, sharey=sharey)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def literal(text: str) -> str:
    """Users' text, kept from being read as mathtext or as a hidden legend entry."""
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def save(figure: Figure, path: Path, fitted: bool = False) -> None:
    """`fitted` makes the file as large as what is drawn: the layout cannot make room beside axes of a fixed aspect."""
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110, bbox_inches="tight" if fitted else None)
