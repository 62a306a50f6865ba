"""The figures of a run's episodes: their paths, the views of one, and the cells that training visited."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from gr_runner.actors.statistics import GoalStatistics, positions_are_pixels
from gr_runner.config.views import view_title
from gr_runner.data.observer.observer import Selection
from gr_runner.envs.domain import Domain
from gr_runner.errors import shortened
from gr_runner.plotting.colours import colour
from gr_runner.plotting.drawing import SMALL, blank_canvas, choose_fonts, encode_png, literal, save, styled, thinned
from gr_runner.plotting.fonts import families_for, legible_name
from gr_runner.plotting.maps import goal_places, map_figure, mark_goals, number_goals
from gr_runner.tools.console import counted
from gr_runner.types import Goal, States, Trajectory

MOST_NAMED_GOALS = 120

_MOST_STARS = 10
_LEGEND_ROWS = 34
_LONGEST_LABEL, _LONGEST_MODE = 40, 14
_MOST_VIEWS_IN_A_ROW = 6
_MAP_SIZE, _CROWDED_MAP_SIZE, _VIEW_SIZE = (510, 430), (770, 680), (220, 220)
_VIEW_MARGINS = (28, 34)
_POINTS_OF_ALL_PATHS, _MOST_POINTS_OF_A_PATH, _FEWEST_POINTS_OF_A_PATH = 200_000, 5000, 100
_MOST_VISIT_BINS = 300


@styled()
def draw_paths(domain: Domain, groups: Sequence[GoalStatistics], names: Mapping[Goal, str], path: Path) -> None:
    """Draw the episodes' paths, coloured by goal. Goals are numbered if there are too many for colours alone."""
    from matplotlib.collections import LineCollection
    from matplotlib.lines import Line2D

    shown, is_numbered = groups[:MOST_NAMED_GOALS], len(groups) > _MOST_STARS
    if not (paths := [positions for group in shown for positions in group.paths]):
        return
    most = min(_MOST_POINTS_OF_A_PATH, max(_FEWEST_POINTS_OF_A_PATH, _POINTS_OF_ALL_PATHS // len(paths)))
    lines = [domain.plane(thinned(positions, most)) for positions in paths]
    places = goal_places(domain, [group.goal for group in shown], paths[0].shape[1])
    figure, axes = map_figure(domain, np.vstack([places, *lines]), _CROWDED_MAP_SIZE if is_numbered else _MAP_SIZE)
    colours = [colour(index) for index in range(len(shown))]
    line_colours = [shade for shade, group in zip(colours, shown, strict=True) for _ in group.paths]
    axes.add_collection(LineCollection(lines, colors=line_colours, linewidths=1.25, alpha=0.65), autolim=False)
    axes.plot(*np.transpose([line[0] for line in lines]), "o", color="black", markersize=2.5 if is_numbered else 4.5)
    (number_goals if is_numbered else mark_goals)(axes, places, colours)
    labels = [shortened(legible_name(names.get(group.goal), group.goal), _LONGEST_LABEL) for group in shown]
    axes.legend(
        [Line2D([], [], color=shade) for shade in colours],
        [literal(f"{number}: " * is_numbered + label) for number, label in enumerate(labels, start=1)],
        title="goal",
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=math.ceil(len(shown) / _LEGEND_ROWS),
        fontsize=SMALL if is_numbered else None,
    )
    axes.set_title(literal(_paths_title(domain, shown, len(groups))))
    save(figure, path)


def _paths_title(domain: Domain, shown: Sequence[GoalStatistics], goals: int) -> str:
    counts = [len(group.paths) for group in shown]
    title = f"{counted(counts[0], 'episode')} for each goal" if len(set(counts)) == 1 else f"{sum(counts)} episodes"
    if sum(counts) < (total := sum(len(group.lengths) for group in shown)):
        title = f"{sum(counts):,} of {total:,} episodes"
    if len(shown) < goals:
        title += f", of the first {len(shown)} goals of {goals:,}"
    return title if domain.is_placeholder else f"{domain.id or domain.name}: {title}"


@styled()
def draw_views(domain: Domain, episode: Trajectory, sensed: States, views: Sequence[Selection], path: Path) -> None:
    """A tile for each view of one episode: the path as a line, and the readings that the view keeps as dots."""
    if not episode.has_states or positions_are_pixels(episode.states, domain):
        return
    modes = list(dict.fromkeys(view.mode for view in views))
    sizes = {mode: sorted(view.size for view in views if view.mode == mode)[:_MOST_VIEWS_IN_A_ROW] for mode in modes}
    shown = [view for view in views if view.size in sizes[view.mode]]
    positions = domain.position(episode.states)
    points, readings = domain.plane(positions), domain.plane(domain.position(sensed))
    place = goal_places(domain, [episode.goal], positions.shape[1])
    figure, axes = map_figure(domain, np.vstack([place, points, readings]), _VIEW_SIZE, has_labels=False)
    map_size = figure.bbox.size
    tile_size = np.array([_VIEW_SIZE[0], map_size[1]]) + _VIEW_MARGINS
    figure.set_size_inches(*tile_size / figure.dpi)
    share_across, share_up = map_size / tile_size
    axes.set_position(((1 - share_across) / 2, 0.02, share_across, share_up))
    axes.plot(*thinned(points).T, color="0.7", linewidth=1.1)
    mark_goals(axes, place, [colour(2)])
    (dots,) = axes.plot([], [], "o", color=colour(3), markersize=3.3, markeredgewidth=0)

    # The map is drawn once, and each tile is a copy of it with other dots. A panel for each view takes thrice as long.
    choose_fonts(figure)
    width, height = tile_size.round().astype(int)
    renderer, tile = blank_canvas(width, height)
    figure.draw(renderer)
    background = tile.copy()
    sheet = np.full((len(modes) * height, max(map(len, sizes.values())) * width, 4), 255, np.uint8)
    for mode, size, steps in shown:
        tile[:] = background
        dots.set_data(*readings[thinned(steps)].T)
        title = f"{view_title((shortened(mode, _LONGEST_MODE), size))}: {len(steps)} of {len(episode)}"
        dots.draw(renderer)
        axes.set_title(literal(title), size=SMALL, family=families_for(title)).draw(renderer)
        top, left = modes.index(mode) * height, sizes[mode].index(size) * width
        sheet[top : top + height, left : left + width] = tile
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_png(sheet))


@styled()
def draw_visits(domain: Domain, visits: np.ndarray, path: Path) -> None:
    """`visits` has a row (cell x, cell y, count) for each cell that training entered."""
    from matplotlib.colors import LogNorm

    cells, counts = visits[:, :2], visits[:, 2]
    corners = np.array([cells.min(axis=0) - 0.5, cells.max(axis=0) + 0.5])
    bins = np.minimum(corners[1] - corners[0], _MOST_VISIT_BINS).astype(int)
    totals, x, y = np.histogram2d(cells[:, 0], cells[:, 1], bins, corners.T, weights=counts)
    figure, axes = map_figure(domain, corners * domain.cell_size, _MAP_SIZE)
    scale = LogNorm(1, 10 ** max(1, math.ceil(math.log10(totals.max()))))
    mesh = axes.pcolormesh(x * domain.cell_size, y * domain.cell_size, np.ma.masked_equal(totals.T, 0), norm=scale)
    figure.colorbar(mesh, axes.inset_axes((1.05, 0.1, 0.03, 0.8)), label="steps", format="{x:,.0f}")
    axes.set_title(f"Visits in training: {len(visits)} cells")
    save(figure, path)
