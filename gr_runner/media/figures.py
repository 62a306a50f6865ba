"""Figures of a run's episodes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gr_runner.envs.domain import Domain
from gr_runner.media.style import colour, literal, panels, save
from gr_runner.observer.views import View, percent
from gr_runner.rollout.statistics import GoalStatistics
from gr_runner.types import Goal, goal_label

_MAX_LEGEND = 12
_MAX_FRACTIONS = 6


def _mark_goal(axes: Any, domain: Domain, goal: Goal, tint: Any) -> None:
    if goal is not None:
        axes.plot(
            *domain.plane(domain.goal_position(goal)), "*", color=tint, markersize=17, mec="black", mew=0.7, zorder=4
        )


def draw_paths(domain: Domain, groups: Sequence[GoalStatistics], path: Path) -> None:
    figure, ((axes,),) = panels(1, 1, 7, 5)
    domain.draw_map(axes)
    for index, group in enumerate(groups):
        for number, positions in enumerate(group.paths):
            points = domain.plane(positions)
            label = None if number else goal_label(group.goal)
            axes.plot(*points.T, color=colour(index), linewidth=1.1, alpha=0.65, label=label)
            axes.plot(*points[0], "o", color="black", markersize=4, zorder=3)
        _mark_goal(axes, domain, group.goal, colour(index))
    axes.set_title(literal(f"{domain.id or domain.name}: {len(groups[0].paths)} episodes for each goal"))
    if len(groups) <= _MAX_LEGEND:
        axes.legend(title="goal", loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
    save(figure, path)


def draw_views(domain: Domain, goal: Goal, positions: np.ndarray, views: Sequence[View], path: Path) -> None:
    """One episode, and the steps that each view keeps of it."""
    modes = list(dict.fromkeys(mode for mode, _, _ in views))
    fractions = sorted({fraction for _, fraction, _ in views})[:_MAX_FRACTIONS]
    figure, grid = panels(len(modes), len(fractions), 2.3, 2.5)
    figure.set_layout_engine(None)  # With no labels to fit, the solver would only cost time.
    figure.subplots_adjust(0.02, 0.02, 0.98, 0.9, 0.08, 0.22)
    points = domain.plane(positions)
    for mode, fraction, steps in (view for view in views if view[1] in fractions):
        axes = grid[modes.index(mode), fractions.index(fraction)]
        domain.draw_map(axes)
        axes.plot(*points.T, color="0.7", linewidth=1)
        axes.plot(*points[steps].T, ".", color=colour(3), markersize=4)
        _mark_goal(axes, domain, goal, colour(2))
        axes.set(xticks=[], yticks=[], xlabel="", ylabel="")
        axes.set_title(f"{mode} {percent(fraction)}%: {len(steps)} of {len(points) - 1}", fontsize=9)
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
