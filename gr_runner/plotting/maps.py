"""Drawing an environment's map, and marking goals on it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gr_runner.envs.domain import Domain
from gr_runner.plotting.colours import Colour
from gr_runner.plotting.drawing import TINY, panels
from gr_runner.types import Goal

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LEAST_SIDE = 40
_MARGIN_SHARE = 0.05
_ABOVE_PATHS = 3


def map_figure(
    domain: Domain, points: np.ndarray, size: tuple[float, float], has_labels: bool = True
) -> tuple["Figure", "Axes"]:
    """The domain's map, at most this large. It covers the (points, 2), unless the domain's `draw_map` sets limits."""
    points = points[np.isfinite(points).all(axis=1)]
    corners = np.array([points.min(axis=0), points.max(axis=0)]) if len(points) else points
    backdrop = domain.figure_backdrop() if type(domain).draw_map is Domain.draw_map else None
    limits = None
    if backdrop and backdrop.extent is not None:
        limits = [_widened(*backdrop.extent[:2], corners[:, 0]), _widened(*backdrop.extent[2:], corners[:, 1])]
        if backdrop.is_to_scale:
            spans = np.ptp(limits, axis=1)
            size = tuple(np.maximum(spans * (size / spans).min(), _LEAST_SIDE))
    figure, (axes,) = panels(1, 1, size)
    (backdrop.draw if backdrop else domain.draw_map)(axes)
    axes.set_title("")
    if backdrop:  # A domain's own drawing may have a logarithmic axis, which takes no such setting.
        axes.locator_params(nbins=5)
    if limits:
        axes.set(xlim=limits[0], ylim=limits[1])
    else:
        axes.plot(*corners.T, alpha=0)  # This invisible line makes the axes cover the points.
    axes.xaxis.set_visible(has_labels)
    axes.yaxis.set_visible(has_labels)
    return figure, axes


def _widened(start: float, stop: float, values: np.ndarray) -> tuple[float, float]:
    """The limits of an axis, widened to cover the values. The axis keeps its direction."""
    low, high = sorted((start, stop))
    margin = _MARGIN_SHARE * np.ptp([low, high, *values])
    low, high = min([low, *values[values < low] - margin]), max([high, *values[values > high] + margin])
    return (low, high) if start < stop else (high, low)


def goal_places(domain: Domain, goals: list[Goal], size: int) -> np.ndarray:
    """Where the goals lie on the map, as (goals, 2). It is NaN for a goal that is no position of `size` numbers."""
    places = np.full((len(goals), 2), np.nan)
    for row, goal in enumerate(goals):
        if not isinstance(goal, str | None) and len(position := domain.goal_position(goal)) == size:
            places[row] = domain.plane(position)
    return places


def mark_goals(axes: "Axes", places: np.ndarray, colours: Sequence[Colour]) -> None:
    x, y = places.T
    axes.scatter(x, y, s=330, color=colours, marker="*", edgecolors="black", linewidths=0.7, zorder=_ABOVE_PATHS)


def number_goals(axes: "Axes", places: np.ndarray, colours: Sequence[Colour]) -> None:
    (columns, rows), area = places.T, 210 if len(places) < 100 else 330
    axes.scatter(columns, rows, s=area, color="white", edgecolors=colours, linewidths=1.8, zorder=_ABOVE_PATHS)
    for number, (x, y) in enumerate(places, start=1):
        if np.isfinite([x, y]).all():
            axes.text(x, y, str(number), size=TINY, ha="center", va="center_baseline", clip_on=True)
