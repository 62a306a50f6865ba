"""A picture of one view of one episode: the path or the events, what was observed, and the belief that came of it."""

import functools
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from gr_runner.actors.statistics import positions_are_pixels
from gr_runner.config.views import STEPS_MODE, view_title
from gr_runner.data.observer.observer import Selection
from gr_runner.envs.domain import Domain
from gr_runner.errors import shortened
from gr_runner.plotting.colours import Colour, colour
from gr_runner.plotting.drawing import SMALL, add_panel, as_png, literal, panels, place, styled, thinned
from gr_runner.plotting.events import Shares, event_list
from gr_runner.plotting.fonts import legible_names
from gr_runner.plotting.maps import goal_places, map_figure, mark_goals
from gr_runner.types import Goal, Observation, States, Trajectory, state_parts

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_BARS, _MOST_NAMED, _MOST_MARKS = 6, 20, 200
_LONGEST_LABEL, _LONGEST_TEXT_GOAL, _LONGEST_TITLE_LINE = 18, 48, 90
_MAP_SIDE, _NARROW_MAP_SIDE, _CHART_WIDTH, _BAR_HEIGHT, _CURVES_HEIGHT = 460, 310, 230, 22, 170
_ROOM_FOR_LABELS, _GAP, _LETTER_WIDTH = 200, 70, 7
_FRAMES, _FRAME_SIDE = (2, 3), 104
_OTHER_GOAL = (0.85, 0.85, 0.85)


@dataclass(frozen=True)
class ObservedEpisode:
    """An episode, one view of it, and what a recognizer believed. `sensed` holds the sensor's reading at each step."""

    domain: Domain
    episode: Trajectory
    sensed: States
    view: Selection
    candidates: Sequence[Goal]
    names: Mapping[Goal, str]
    beliefs: Mapping[float, np.ndarray]
    """By the size of each view in this view's mode, the belief in each candidate. Empty without a recognizer."""
    are_probabilities: bool
    events: Observation | None = None
    """For an episode without states, all of its steps as they were logged."""
    prefixes: Mapping[int, float] = field(default_factory=dict)
    """By their last step, the sizes at which this view's mode shows the episode's start without gaps."""

    @property
    def truth(self) -> Goal:
        return self.episode.goal_at(self.view.steps[-1])

    def label(self, goal: Goal, limit: int = _LONGEST_LABEL) -> str:
        return literal(shortened(self.labels[goal], limit))

    @functools.cached_property
    def labels(self) -> dict[Goal, str]:
        names = legible_names([self.names.get(goal) for goal in self.candidates], self.candidates)
        return dict(zip(self.candidates, names, strict=True))


@styled()
def wide_picture(observed: ObservedEpisode, title: str) -> bytes:
    """A PNG file with the map or the events on the left, and the belief on the right."""
    from matplotlib.lines import Line2D

    figure = _episode_figure(observed, _MAP_SIDE)
    # Goals that are text have no place on a map, so their labels must say more.
    lengths = [len(label) for goal, label in observed.labels.items() if isinstance(goal, str)]
    letters = min(max([_LONGEST_LABEL, *lengths]), _LONGEST_TEXT_GOAL)
    left = figure.bbox.width + _ROOM_FOR_LABELS + _LETTER_WIDTH * (letters - _LONGEST_LABEL)
    if observed.beliefs:
        below = _belief_bars(figure, observed, left, 0, letters) + _GAP
        if len(observed.beliefs) > 1:
            _belief_curves(add_panel(figure, left, below, _CHART_WIDTH, _CURVES_HEIGHT), observed)
    elif observed.events is None and any(goal is not None for goal in observed.candidates):
        labels = [observed.label(goal) for goal in observed.candidates[:_MOST_NAMED]]
        lines = [Line2D([], [], color=colour(index)) for index in range(len(labels))]
        figure.legend(lines, labels, loc="upper left", bbox_to_anchor=(1, 1))
    heading = "\n".join(map(literal, textwrap.wrap(title, _LONGEST_TITLE_LINE)))
    figure.text(*place(figure, 0, -40), heading, size="large", va="bottom")
    return as_png(figure)


@styled()
def narrow_picture(observed: ObservedEpisode) -> bytes:
    """A PNG file with the belief below the map, narrow enough for a phone."""
    figure = _episode_figure(observed, _NARROW_MAP_SIDE, has_labels=False)
    _belief_bars(figure, observed, figure.bbox.width - _CHART_WIDTH, figure.bbox.height + _GAP)
    return as_png(figure)


def _leading(observed: ObservedEpisode) -> dict[int, Colour]:
    """The colour of each likeliest candidate and of the true one, by its index, and the likeliest first."""
    if not observed.beliefs:
        return {index: colour(index) for index in range(min(len(observed.candidates), _MOST_NAMED))}
    order = np.argsort(-observed.beliefs[observed.view.size], kind="stable").tolist()
    true = [index for index in order[_MOST_BARS:] if observed.candidates[index] == observed.truth]
    return {index: colour(index) for index in [*order[: _MOST_BARS - len(true)], *true]}


def _episode_figure(observed: ObservedEpisode, side: int, has_labels: bool = True) -> "Figure":
    domain, episode, (mode, size, steps) = observed.domain, observed.episode, observed.view
    title = literal(f"{view_title((mode, size))}: {len(steps):,} of {len(episode):,} steps")
    if observed.events is not None:
        figure = event_list(observed.events, steps, _beliefs_after_events(observed) if has_labels else {}, side)
        figure.axes[0].set_title(title, size="medium", loc="left")
        return figure
    if positions_are_pixels(episode.states, domain):
        return _frames(observed, title)

    positions, leading = domain.position(episode.states), _leading(observed)
    points, seen = domain.plane(positions), domain.plane(domain.position(observed.sensed))[steps]
    colours = dict.fromkeys([*observed.candidates[:_MOST_MARKS], observed.truth], _OTHER_GOAL)
    for index, shade in leading.items():  # These go last, so that they are drawn on top.
        colours.pop(observed.candidates[index], None)
        colours[observed.candidates[index]] = shade
    places = goal_places(domain, list(colours), positions.shape[1])

    figure, axes = map_figure(domain, np.vstack([places, points, seen]), (side, side), has_labels=has_labels)
    handles = axes.plot(*points[0], "o", color="0.55", markersize=11, label="start")
    handles += axes.plot(*thinned(points).T, color="0.55", label="path")
    mark_goals(axes, places, list(colours.values()))
    handles += axes.plot(*thinned(seen).T, "o", color="black", markersize=3.5, zorder=4, label="observed")
    if np.isfinite(truth := places[list(colours).index(observed.truth)]).all():
        handles += axes.plot(*truth, "o", color="black", fillstyle="none", markersize=24, zorder=4, label="true goal")
    below = place(figure, figure.bbox.width / 2, figure.bbox.height + (46 if has_labels else 4))
    figure.legend(
        handles=handles,
        loc="upper center",
        bbox_to_anchor=below,
        ncols=4 if has_labels else 2,
        fontsize=SMALL,
        markerscale=0.6,
    )
    axes.set_title(title, size="medium")
    return figure


def _beliefs_after_events(observed: ObservedEpisode) -> dict[int, Shares]:
    leading = _leading(observed)
    return {
        step: [(observed.beliefs[size][index], leading[index]) for index in sorted(leading)]
        for step, size in observed.prefixes.items()
        if size in observed.beliefs
    }


def _frames(observed: ObservedEpisode, title: str) -> "Figure":
    """A figure of some of the observed images, for an environment whose states are pixels."""
    images = next(part for part in state_parts(observed.sensed).values() if part.ndim > 2)
    steps = thinned(observed.view.steps, _FRAMES[0] * _FRAMES[1])
    figure, grid = panels(len(steps), _FRAMES[1], (_FRAME_SIDE, _FRAME_SIDE), (8, 28))
    for axes, step in zip(grid, steps, strict=True):
        image = np.atleast_3d(images[step]).clip(0, 255).astype(np.uint8)
        image = np.moveaxis(image, 0, -1) if image.shape[0] < min(image.shape[1:]) else image  # Channels first.
        axes.imshow(image if image.shape[-1] == 3 else image[..., -1], "gray", vmin=0, vmax=255)
        axes.set(xticks=[], yticks=[], frame_on=False)
        axes.set_xlabel(f"step {step}", size=SMALL)
    figure.text(*place(figure, figure.bbox.width / 2, -8), title, ha="center")
    return figure


def _belief_bars(
    figure: "Figure", observed: ObservedEpisode, left: float, top: float, letters: int = _LONGEST_LABEL
) -> float:
    """Add a panel with a bar for the belief in each leading candidate. Returns the pixel row where it ends."""
    leading = _leading(observed)
    goals = [observed.candidates[index] for index in leading]
    beliefs = observed.beliefs[observed.view.size][list(leading)]
    axes = add_panel(figure, left, top, _CHART_WIDTH, _BAR_HEIGHT * len(goals))
    labels = ["true: " * (goal == observed.truth) + observed.label(goal, letters) for goal in goals]
    axes.barh(range(len(goals)), np.maximum(beliefs, 0.008), color=list(leading.values()), tick_label=labels)
    for row, belief in enumerate(beliefs):
        shift, ink, side = (-0.02, "white", "right") if belief > 0.8 else (0.03, "black", "left")
        axes.text(belief + shift, row, f"{belief:.2f}", size=SMALL, color=ink, ha=side, va="center_baseline")
    axes.set(xlim=(0, 1), ylim=(len(goals) - 0.5, -0.5), xlabel=_belief_label(observed))
    axes.tick_params(labelsize=SMALL)
    return top + _BAR_HEIGHT * len(goals)


def _belief_curves(axes: "Axes", observed: ObservedEpisode) -> None:
    """Draw the belief in each leading candidate against the size of the view."""
    sizes = sorted(observed.beliefs)
    axes.axvline(observed.view.size, color="0.88", linewidth=7)
    for index, shade in reversed(_leading(observed).items()):
        beliefs = [observed.beliefs[size][index] for size in sizes]
        width = 2.5 if observed.candidates[index] == observed.truth else 1.1
        axes.plot(sizes, beliefs, color=shade, linewidth=width, marker="o" * (len(sizes) <= 20), markersize=3.5)
    label = "steps observed" if observed.view.mode == STEPS_MODE else f"fraction observed, as {observed.view.mode}"
    axes.set(xlabel=literal(label), ylabel=_belief_label(observed), ylim=(0, 1.02))
    axes.tick_params(labelsize=SMALL)


def _belief_label(observed: ObservedEpisode) -> str:
    return "posterior" if observed.are_probabilities else "softmax of scores"
