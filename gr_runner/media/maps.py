"""An environment's map as a plot, and goals on it."""

from dataclasses import replace

import numpy as np
from PIL import Image

from gr_runner.envs.backdrop import Backdrop
from gr_runner.envs.domain import Domain
from gr_runner.media.canvas import TINY, Box, letters
from gr_runner.media.plot import Axis, Plot
from gr_runner.media.style import BLACK, WHITE, Colour, grey, panels
from gr_runner.types import Goal

_STAR_ANGLES = np.linspace(0, 2 * np.pi, 11)
_STAR = np.column_stack([np.sin(_STAR_ANGLES), -np.cos(_STAR_ANGLES)]) * np.resize([13, 5.2], 11)[:, None]
_LEAST_SIDE = 40
_DOTS_PER_INCH = 110
_PIXELS_PER_POINT = _DOTS_PER_INCH / 72
_ROOM_FOR_LABELS, _ROOM_WITHOUT = 60, 20


def map_plot(domain: Domain, points: np.ndarray, width: int, height: int, has_labels: bool = True) -> Plot:
    """At most this large within its axes, which hold all the (points, 2)."""
    points = points[np.isfinite(points).all(axis=1)]
    if type(domain).draw_map is not Domain.draw_map:
        return _drawn_by_domain(domain, points, width, height, has_labels)
    backdrop = domain.figure_backdrop()
    x, y = _axes(backdrop, points)
    if backdrop.is_to_scale:
        scale = min(width / abs(x.stop - x.start), height / abs(y.stop - y.start))
        if backdrop.extent is not None:
            width, height = (max(_LEAST_SIDE, round(scale * abs(axis.stop - axis.start))) for axis in (x, y))
        x, y = _spanning(x, width / scale), _spanning(y, height / scale)
    if not has_labels:
        x, y = (replace(axis, label="", ticks=()) for axis in (x, y))
    plot = Plot.framed(width, height, x, y)
    if backdrop.picture is not None and backdrop.extent is not None:
        plot.show(backdrop.picture, backdrop.extent)
    for shape in backdrop.shapes:
        corners = plot.pixels(shape.corners)
        if shape.fill is not None:
            plot.fill(corners, grey(shape.fill))
        if shape.edge is not None:
            plot.stroke([np.vstack([corners, corners[:1]])], grey(shape.edge), shape.edge_width * _PIXELS_PER_POINT)
    return plot


def _axes(backdrop: Backdrop, points: np.ndarray) -> list[Axis]:
    axes = []
    for number, label in enumerate((backdrop.x_label, backdrop.y_label)):
        values = points[:, number]
        axis = Axis.around(values, label, backdrop.counts_cells)
        if backdrop.extent is not None:
            start, stop = backdrop.extent[2 * number : 2 * number + 2]
            low, high = sorted((start, stop))
            low, high = axis.start if (values < low).any() else low, axis.stop if (values > high).any() else high
            axis = replace(axis, start=low, stop=high) if start < stop else replace(axis, start=high, stop=low)
        axes.append(axis)
    return axes


def _spanning(axis: Axis, span: float) -> Axis:
    middle, half = (axis.start + axis.stop) / 2, np.copysign(span / 2, axis.stop - axis.start)
    return replace(axis, start=middle - half, stop=middle + half)


def _drawn_by_domain(domain: Domain, points: np.ndarray, width: int, height: int, has_labels: bool) -> Plot:
    """matplotlib draws the axes too, so whatever `draw_map` does to their limits, scales and ticks holds."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    room = _ROOM_FOR_LABELS if has_labels else _ROOM_WITHOUT
    figure, ((axes,),) = panels(1, 1, (width + room) / _DOTS_PER_INCH, (height + room) / _DOTS_PER_INCH)
    figure.set(dpi=_DOTS_PER_INCH, facecolor="white")
    canvas = FigureCanvasAgg(figure)
    domain.draw_map(axes)
    if len(points):
        axes.plot(*points[[*points.argmin(axis=0), *points.argmax(axis=0)]].T, alpha=0)  # It only widens the axes.
    axes.set_title("")
    if not has_labels:
        axes.set(xticks=[], yticks=[], xlabel="", ylabel="")
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())[..., :3])
    left, bottom, right, top = np.rint(axes.bbox.extents).astype(int).tolist()
    box, transform = Box(left, image.height - top, right, image.height - bottom), axes.transData.frozen()
    return Plot(image, box, lambda values: transform.transform(values) * (1, -1) + (0, image.height))


def goal_places(domain: Domain, goals: list[Goal], size: int) -> np.ndarray:
    """(goals, 2). `size` is that of a position: a goal of another size is no place, and gets NaN."""
    places = np.full((len(goals), 2), np.nan)
    for row, goal in enumerate(goals):
        if goal is not None and len(position := domain.goal_position(goal)) == size:
            places[row] = domain.plane(position)
    return places


def mark_goal(plot: Plot, place: np.ndarray, tint: Colour, number: int | None = None) -> None:
    centre = plot.pixels(place[None])
    if not plot.holds(centre).all():
        return
    if number is None:
        plot.fill(centre + _STAR, tint)
        plot.stroke([centre + _STAR], BLACK, 1)
    else:
        diameter = max(letters(str(number), TINY).size) + 2
        plot.dots(centre, tint, diameter + 5)
        plot.dots(centre, WHITE, diameter)
        plot.write(str(number), centre[0], TINY)
