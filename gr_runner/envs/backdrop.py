"""What lies under the paths in a figure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CORNERS_OF_A_DISC = 48


@dataclass(frozen=True)
class Shape:
    """A polygon of (n, 2) `corners`. `fill` and `edge` are greys from 0 for black to 1 for white, or None for none."""

    corners: np.ndarray
    fill: float | None = None
    edge: float | None = None
    edge_width: float = 1


def rectangle(centre: Sequence[float] | np.ndarray, width: float, height: float) -> np.ndarray:
    """The corners of an upright rectangle, for a `Shape`."""
    return np.add(centre, np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (width / 2, height / 2))


def disc(centre: Sequence[float] | np.ndarray, radius: float) -> np.ndarray:
    """The corners of a polygon that looks like a circle, for a `Shape`."""
    angles = np.linspace(0, 2 * np.pi, _CORNERS_OF_A_DISC, endpoint=False)
    return np.add(centre, radius * np.column_stack([np.cos(angles), np.sin(angles)]))


@dataclass(frozen=True)
class Backdrop:
    """What `Domain.figure_backdrop` returns: axis labels, a picture and polygons, in the units of `Domain.plane`.

    Example:
        Backdrop("x (m)", "y (m)", is_to_scale=True, shapes=[Shape(rectangle((0, 0), 2, 1), fill=0.9)])
    """

    x_label: str = ""
    y_label: str = ""
    is_to_scale: bool = False
    """Whether a unit is as long across as it is up."""
    extent: tuple[float, float, float, float] | None = None
    """Left, right, bottom and top. None fits the axes to the paths."""
    picture: np.ndarray | None = None
    """RGB bytes that fill the extent."""
    shapes: Sequence[Shape] = ()
    counts_cells: bool = False
    """Whether only whole numbers make sense along the axes."""

    def draw(self, axes: "Axes") -> None:
        """Draw the backdrop on matplotlib axes."""
        if self.picture is not None:
            axes.imshow(self.picture, extent=self.extent, aspect="auto")
        elif self.extent is not None:
            axes.set(xlim=self.extent[:2], ylim=self.extent[2:])
        for shape in self.shapes:
            fill, edge = ("none" if shade is None else str(shade) for shade in (shape.fill, shape.edge))
            axes.fill(*shape.corners.T, facecolor=fill, edgecolor=edge, linewidth=shape.edge_width, zorder=0)
        if self.is_to_scale:
            axes.set_aspect("equal", adjustable="box" if self.extent else "datalim")
        if self.counts_cells:
            axes.locator_params(integer=True)
        axes.set(xlabel=self.x_label or axes.get_xlabel(), ylabel=self.y_label or axes.get_ylabel())
