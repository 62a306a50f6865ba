"""Figures of a run's episodes."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.typing import ColorType

from gr_runner.config.fractions import percent
from gr_runner.envs.domain import Domain
from gr_runner.errors import shortened
from gr_runner.media.style import colour, literal, panels, save
from gr_runner.observer.observer import Selection
from gr_runner.rollout.statistics import GoalStatistics, positions_are_pixels
from gr_runner.tools.console import counted
from gr_runner.types import Goal, States, Trajectory, goal_label

MOST_NAMED_GOALS = 120

_MOST_STARS = 10
_LEGEND_ROWS = 34
_LONGEST_LABEL = 40
_MAX_FRACTIONS = 6


def mark_goal(axes: Axes, domain: Domain, goal: Goal, size: int, tint: ColorType, number: int | None = None) -> None:
    """`size` is that of a position. A goal of another size is no place."""
    if goal is None or len(place := domain.goal_position(goal)) != size:
        return
    x, y = domain.plane(place)
    if number is None:
        axes.plot(x, y, "*", color=tint, markersize=17, mec="black", mew=0.7, zorder=4)
    else:
        disc = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "edgecolor": tint, "linewidth": 1.6}
        axes.plot(x, y, alpha=0)  # Text alone would not widen the axes.
        axes.text(x, y, str(number), fontsize=7, ha="center", va="center", bbox=disc, zorder=4)


def draw_paths(domain: Domain, groups: Sequence[GoalStatistics], names: Mapping[Goal, str], path: Path) -> None:
    """Where colours alone would not tell the goals apart, they are numbered."""
    if not any(group.paths for group in groups):
        return
    shown, is_numbered = groups[:MOST_NAMED_GOALS], len(groups) > _MOST_STARS
    figure, ((axes,),) = panels(1, 1, *((9, 8) if is_numbered else (6, 5)))
    figure.set_layout_engine(None)
    domain.draw_map(axes)
    size = next(positions.shape[1] for group in groups for positions in group.paths)
    for index, group in enumerate(shown):
        label, tint = shortened(names.get(group.goal) or goal_label(group.goal), _LONGEST_LABEL), colour(index)
        axes.plot([], [], color=tint, label=literal(f"{index + 1}: {label}" if is_numbered else label))
        if lines := [domain.plane(positions) for positions in group.paths]:
            axes.add_collection(LineCollection(lines, colors=[tint], linewidths=1.1, alpha=0.65))
            starts = np.array([line[0] for line in lines])
            axes.plot(*starts.T, "o", color="black", markersize=2 if is_numbered else 4, zorder=3)
        mark_goal(axes, domain, group.goal, size, tint, index + 1 if is_numbered else None)
    axes.set_title(literal(_paths_title(domain, shown, len(groups))))
    columns, font = math.ceil(len(shown) / _LEGEND_ROWS), 8 if is_numbered else 10
    axes.legend(title="goal", loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, ncols=columns, fontsize=font)
    save(figure, path, fitted=True)


def _paths_title(domain: Domain, shown: Sequence[GoalStatistics], goals: int) -> str:
    counts = [len(group.paths) for group in shown]
    title = f"{counted(counts[0], 'episode')} for each goal" if len(set(counts)) == 1 else f"{sum(counts)} episodes"
    if sum(counts) < (total := sum(len(group.lengths) for group in shown)):
        title = f"{sum(counts):,} of {total:,} episodes"
    if len(shown) < goals:
        title += f", of the first {len(shown)} goals of {goals:,}"
    return title if domain.name == "none" else f"{domain.id or domain.name}: {title}"


def draw_views(domain: Domain, episode: Trajectory, sensed: States, views: Sequence[Selection], path: Path) -> None:
    """One episode as a line, and as dots the readings that each view keeps of it."""
    if positions_are_pixels(episode.states, domain):
        return
    modes = list(dict.fromkeys(view.mode for view in views))
    fractions = sorted({view.fraction for view in views})[:_MAX_FRACTIONS]
    figure, grid = panels(len(modes), len(fractions), 2.3, 2.5)
    figure.set_layout_engine(None)  # With no labels to fit, the solver would only cost time.
    figure.subplots_adjust(0.02, 0.02, 0.98, 0.9, 0.08, 0.22)
    positions = domain.position(episode.states)
    points, readings = domain.plane(positions), domain.plane(domain.position(sensed))
    for mode, fraction, steps in (view for view in views if view.fraction in fractions):
        axes = grid[modes.index(mode), fractions.index(fraction)]
        domain.draw_map(axes)
        axes.plot(*points.T, color="0.7", linewidth=1)
        axes.plot(*readings[steps].T, ".", color=colour(3), markersize=4)
        mark_goal(axes, domain, episode.goal, positions.shape[1], colour(2))
        axes.set(xticks=[], yticks=[], xlabel="", ylabel="")
        axes.set_title(literal(f"{mode} {percent(fraction)}%: {len(steps)} of {len(episode)}"), fontsize=9)
    save(figure, path)


def draw_visits(domain: Domain, visits: np.ndarray, path: Path) -> None:
    """`visits` has a row (cell x, cell y, count) for each cell that training entered."""
    from matplotlib.colors import LogNorm

    figure, ((axes,),) = panels(1, 1, 6.2, 5)
    domain.draw_map(axes)
    cells, counts = visits[:, :2], visits[:, 2]
    edges: Any = [
        np.linspace(low - 0.5, high + 0.5, min(high - low + 2, 300))
        for low, high in zip(cells.min(0), cells.max(0), strict=True)
    ]
    totals = np.histogram2d(cells[:, 0], cells[:, 1], bins=edges, weights=counts)[0].T
    limits = {} if axes.get_autoscale_on() and not axes.images else {"xlim": axes.get_xlim(), "ylim": axes.get_ylim()}
    mesh = axes.pcolormesh(*(edge * domain.cell_size for edge in edges), np.ma.masked_equal(totals, 0), norm=LogNorm())
    axes.set(title=f"Visits in training: {len(visits)} cells", **limits)
    figure.colorbar(mesh, label="steps")
    save(figure, path)
