"""Figures of a run's episodes."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from gr_runner.config.fractions import percent
from gr_runner.envs.domain import Domain
from gr_runner.errors import shortened
from gr_runner.media import sheet
from gr_runner.media.canvas import SMALL, TEXT
from gr_runner.media.maps import goal_places, map_plot, mark_goal
from gr_runner.media.plot import Axis, colour_bar
from gr_runner.media.style import BLACK, VIRIDIS, colour, grey, shaded
from gr_runner.observer.observer import Selection
from gr_runner.rollout.statistics import GoalStatistics, positions_are_pixels
from gr_runner.tools.console import counted
from gr_runner.types import Goal, States, Trajectory, goal_label

MOST_NAMED_GOALS = 120

_MOST_STARS = 10
_LEGEND_ROWS = 34
_LONGEST_LABEL = 40
_MAX_FRACTIONS = 6
_MAP_SIZE, _CROWDED_MAP_SIZE, _VIEW_SIZE = (510, 430), (770, 680), (220, 220)
_MOST_LAYERS = 30  # Paths darken where they cross those of another layer, and each layer takes time.
_MOST_VISIT_BINS = 300


def draw_paths(domain: Domain, groups: Sequence[GoalStatistics], names: Mapping[Goal, str], path: Path) -> None:
    """Where colours alone would not tell the goals apart, they are numbered."""
    if not any(group.paths for group in groups):
        return
    shown, is_numbered = groups[:MOST_NAMED_GOALS], len(groups) > _MOST_STARS
    size = next(positions.shape[1] for group in groups for positions in group.paths)
    places = goal_places(domain, [group.goal for group in shown], size)
    lines = [[domain.plane(positions) for positions in group.paths] for group in shown]
    every_line = [line for of_goal in lines for line in of_goal]
    plot = map_plot(domain, np.vstack([places, *every_line]), *(_CROWDED_MAP_SIZE if is_numbered else _MAP_SIZE))
    layers = max(1, _MOST_LAYERS // len(shown))
    for index, of_goal in enumerate(lines):
        for layer in range(layers):
            plot.stroke([plot.pixels(line) for line in of_goal[layer::layers]], colour(index), 1.75, opacity=0.65)
    plot.dots(plot.pixels(np.reshape([line[0] for line in every_line], (-1, 2))), BLACK, 4 if is_numbered else 7)
    entries = []
    for index, group in enumerate(shown):
        mark_goal(plot, places[index], colour(index), index + 1 if is_numbered else None)
        label = shortened(names.get(group.goal) or goal_label(group.goal), _LONGEST_LABEL)
        entries.append((f"{index + 1}: {label}" if is_numbered else label, sheet.Pen(colour(index))))
    keys = sheet.legend(entries, math.ceil(len(shown) / _LEGEND_ROWS), SMALL if is_numbered else TEXT)
    legend = sheet.above([sheet.text(""), sheet.text("goal"), keys])
    sheet.save(sheet.beside([plot.titled(_paths_title(domain, shown, len(groups))), legend], align=sheet.START), path)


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
    if not episode.has_states or positions_are_pixels(episode.states, domain):
        return
    fractions = sorted({view.fraction for view in views})[:_MAX_FRACTIONS]
    shown = [view for view in views if view.fraction in fractions]
    positions = domain.position(episode.states)
    points, readings = domain.plane(positions), domain.plane(domain.position(sensed))
    place = goal_places(domain, [episode.goal], positions.shape[1])[0]
    ground = map_plot(domain, np.vstack([place, points, readings]), *_VIEW_SIZE, has_labels=False)
    ground.stroke([ground.pixels(points)], grey(0.7), 1.5)
    seen, panels = ground.pixels(readings), {}
    for mode, fraction, steps in shown:
        plot = ground.copy()
        plot.dots(seen[steps], colour(3), 4.5)
        mark_goal(plot, place, colour(2))
        panels[mode, fraction] = plot.titled(f"{mode} {percent(fraction)}%: {len(steps)} of {len(episode)}", SMALL)
    modes = dict.fromkeys(view.mode for view in shown)
    sheet.save(sheet.grid([[panels[mode, fraction] for fraction in fractions] for mode in modes]), path)


def draw_visits(domain: Domain, visits: np.ndarray, path: Path) -> None:
    """`visits` has a row (cell x, cell y, count) for each cell that training entered."""
    cells, counts = visits[:, :2], visits[:, 2]
    low, high = cells.min(axis=0) - 0.5, cells.max(axis=0) + 0.5
    bins = np.minimum(high - low, _MOST_VISIT_BINS).astype(int)
    totals = np.histogram2d(cells[:, 0], cells[:, 1], bins, np.column_stack([low, high]), weights=counts)[0].T[::-1]
    powers = np.log10(np.maximum(totals, 1))
    top = max(1, math.ceil(powers.max()))
    corners = np.array([low, high]) * domain.cell_size
    plot = map_plot(domain, corners, *_MAP_SIZE)
    plot.show(np.dstack([shaded(powers / top, VIRIDIS), np.uint8(255) * (totals > 0)]), corners.T.ravel().tolist())
    bar = colour_bar(VIRIDIS, Axis(0, top, "steps", [(n, f"{10**n:,}") for n in range(top + 1)]), _MAP_SIZE[1] * 3 // 4)
    sheet.save(sheet.beside([plot.titled(f"Visits in training: {len(visits)} cells"), bar]), path)
