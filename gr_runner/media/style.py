"""The look that all figures share. They use no pyplot, so a notebook's backend and open figures are left alone."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

_PALETTE = colormaps["tab10"]


def colour(index: int) -> tuple[float, float, float]:
    return _PALETTE(index % 10)[:3]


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


def save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
