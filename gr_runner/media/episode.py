"""A picture of one view of one episode: the map, the path, what was observed, and the belief that came of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from gr_runner.config.fractions import percent
from gr_runner.envs.domain import Domain
from gr_runner.errors import shortened
from gr_runner.media import sheet
from gr_runner.media.canvas import SMALL, TEXT, Box
from gr_runner.media.maps import goal_places, map_plot, mark_goal
from gr_runner.media.plot import Axis, Plot
from gr_runner.media.sheet import Pen
from gr_runner.media.style import BLACK, Colour, colour, grey
from gr_runner.observer.observer import Selection
from gr_runner.rollout.statistics import positions_are_pixels
from gr_runner.types import Goal, States, Trajectory, goal_label, state_parts

_MOST_BARS, _MOST_NAMED, _MOST_MARKS = 6, 20, 200
_LONGEST_LABEL = 18
_MAP_SIDE, _NARROW_MAP_SIDE, _CHART_WIDTH, _BAR_HEIGHT, _COURSE_HEIGHT = 460, 310, 230, 22, 170
_FRAMES, _FRAME_SIDE = (2, 3), 104
_OTHER_GOAL = grey(0.85)
_PATH, _SEEN, _START = Pen(grey(0.55), 2), Pen(BLACK, 0, dot=6), Pen(grey(0.55), 0, dot=16)
_RING = 17 * np.column_stack([np.cos(np.linspace(0, 2 * np.pi, 40)), np.sin(np.linspace(0, 2 * np.pi, 40))])


@dataclass(frozen=True)
class Sighting:
    domain: Domain
    episode: Trajectory
    sensed: States
    view: Selection
    candidates: Sequence[Goal]
    names: Mapping[Goal, str]
    beliefs: Mapping[float, np.ndarray]
    """In each candidate, by the fraction seen in this view's mode. Empty without a recognizer."""
    are_probabilities: bool

    @property
    def truth(self) -> Goal:
        return self.episode.goal_at(self.view.steps[-1])

    def label(self, goal: Goal) -> str:
        return shortened(self.names.get(goal) or goal_label(goal), _LONGEST_LABEL)


def wide_picture(sighting: Sighting, title: str) -> Image.Image:
    figure = _scene(sighting, _MAP_SIDE)
    if sighting.beliefs:
        charts = [_bars(sighting), *([_course(sighting)] if len(sighting.beliefs) > 1 else [])]
        figure = sheet.beside([figure, sheet.above(charts, 2 * SMALL, sheet.END)], 2 * TEXT, sheet.START)
    elif any(goal is not None for goal in sighting.candidates):
        entries = [(sighting.label(goal), Pen(colour(n))) for n, goal in enumerate(sighting.candidates[:_MOST_NAMED])]
        figure = sheet.beside([figure, sheet.legend(entries)])
    return sheet.above([sheet.paragraph(title, figure.width), figure])


def narrow_picture(sighting: Sighting) -> Image.Image:
    """Legible on a phone."""
    return sheet.above([_scene(sighting, _NARROW_MAP_SIDE, has_labels=False), _bars(sighting)])


def _leading(sighting: Sighting) -> dict[int, Colour]:
    """The likeliest candidates and the true one, likeliest first, in the colours that the run's figures give them."""
    if not sighting.beliefs:
        return {index: colour(index) for index in range(min(len(sighting.candidates), _MOST_NAMED))}
    order = np.argsort(-sighting.beliefs[sighting.view.fraction], kind="stable").tolist()
    true = [index for index in order[_MOST_BARS:] if sighting.candidates[index] == sighting.truth]
    return {index: colour(index) for index in [*order[: _MOST_BARS - len(true)], *true]}


def _scene(sighting: Sighting, side: int, has_labels: bool = True) -> Image.Image:
    domain, episode, (mode, fraction, steps) = sighting.domain, sighting.episode, sighting.view
    title = f"{mode} {percent(fraction)}%: {len(steps):,} of {len(episode):,} steps"
    if not episode.has_states:
        return sheet.text(title)
    if positions_are_pixels(episode.states, domain):
        return sheet.above([sheet.text(title), _frames(sighting)])

    positions, leading = domain.position(episode.states), _leading(sighting)
    points, seen = domain.plane(positions), domain.plane(domain.position(sighting.sensed))[steps]
    tints = dict.fromkeys([*sighting.candidates[:_MOST_MARKS], sighting.truth], _OTHER_GOAL)
    for index, tint in leading.items():  # They are drawn last, and so on top.
        tints.pop(sighting.candidates[index], None)
        tints[sighting.candidates[index]] = tint
    places = dict(zip(tints, goal_places(domain, list(tints), positions.shape[1]), strict=True))

    plot = map_plot(domain, np.vstack([*places.values(), points, seen]), side, side, has_labels)
    _PATH.draw(plot, plot.pixels(points))
    plot.dots(plot.pixels(points[:1]), _START.colour, _START.dot)
    for goal, place in places.items():
        mark_goal(plot, place, tints[goal])
    plot.dots(plot.pixels(seen), _SEEN.colour, _SEEN.dot)
    plot.stroke([plot.pixels(places[sighting.truth][None]) + _RING], BLACK, 2)
    key = sheet.legend([("start", _START), ("path", _PATH), ("observed", _SEEN)], columns=3, size=SMALL)
    ringed = [sheet.text("The true goal is ringed.", SMALL)] if np.isfinite(places[sighting.truth]).all() else []
    return sheet.above([plot.titled(title, TEXT), key, *ringed], SMALL // 3)


def _frames(sighting: Sighting) -> Image.Image:
    """Some of the images that were observed."""
    images = next(part for part in state_parts(sighting.sensed).values() if part.ndim > 2)
    steps, (rows, columns) = sighting.view.steps, _FRAMES
    panels = []
    for step in steps[np.unique(np.linspace(0, len(steps) - 1, rows * columns).round().astype(int))]:
        image = np.atleast_3d(images[step]).clip(0, 255).astype(np.uint8)
        image = np.moveaxis(image, 0, -1) if image.shape[0] < min(image.shape[1:]) else image  # Channels first.
        picture = Image.fromarray(image if image.shape[-1] == 3 else image[..., -1])
        size = _FRAME_SIDE, max(1, _FRAME_SIDE * picture.height // picture.width)
        panels.append(sheet.above([picture.resize(size, Image.Resampling.NEAREST), sheet.text(f"step {step}", SMALL)]))
    return sheet.grid([panels[start : start + columns] for start in range(0, len(panels), columns)])


def _bars(sighting: Sighting) -> Image.Image:
    belief, leading = sighting.beliefs[sighting.view.fraction], _leading(sighting)
    goals = [sighting.candidates[index] for index in leading]
    ticks = [(row, "true: " * (goal == sighting.truth) + sighting.label(goal)) for row, goal in enumerate(goals)]
    x = Axis(0, 1, _measure(sighting), size=SMALL)
    plot = Plot.framed(_CHART_WIDTH, _BAR_HEIGHT * len(goals), x, Axis(len(goals) - 0.5, -0.5, "", ticks, size=SMALL))
    for row, (index, tint) in enumerate(leading.items()):
        (left, top), (right, bottom) = np.rint(plot.at([0, belief[index]], [row - 0.38, row + 0.38])).astype(int)
        plot.block(Box(left, top, max(right, left + 2), bottom), tint)
        is_inside = belief[index] > 0.8
        place = right + (-4 if is_inside else 6), (top + bottom) / 2
        plot.write(f"{belief[index]:.2f}", place, SMALL, grey(is_inside), anchor=(is_inside, 0.5))
    return plot.image


def _course(sighting: Sighting) -> Image.Image:
    fractions = sorted(sighting.beliefs)
    x = Axis.around(fractions, f"fraction observed, as {sighting.view.mode}")
    plot = Plot.framed(_CHART_WIDTH, _COURSE_HEIGHT, x, Axis(0, 1.02, _measure(sighting), size=SMALL))
    plot.stroke([plot.at([sighting.view.fraction] * 2, [0, 1.02])], grey(0.88), 10)
    for index, tint in reversed(_leading(sighting).items()):
        pen = Pen(tint, 3.5 if sighting.candidates[index] == sighting.truth else 1.5, dot=6 * (len(fractions) <= 20))
        pen.draw(plot, plot.at(fractions, [sighting.beliefs[fraction][index] for fraction in fractions]))
    return plot.image


def _measure(sighting: Sighting) -> str:
    return "posterior" if sighting.are_probabilities else "softmax of scores"
