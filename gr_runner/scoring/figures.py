"""Figures of a recognizer's results."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from gr_runner.config.fractions import percent
from gr_runner.errors import shortened
from gr_runner.media import sheet
from gr_runner.media.belief import Belief
from gr_runner.media.canvas import DASHED, DOTTED, SMALL, TEXT, TINY
from gr_runner.media.figures import MOST_NAMED_GOALS
from gr_runner.media.plot import Axis, Plot, colour_bar
from gr_runner.media.sheet import Pen
from gr_runner.media.style import BLACK, BLUES, WHITE, colour, grey, shaded
from gr_runner.scoring.evaluation import Evaluation
from gr_runner.scoring.verdicts import Verdicts

_MOST_BELIEFS = 16
_MOST_COLOURED_BELIEFS = 10
_RIVALS = 3
_MOST_GOALS_WITH_NUMBERS, _MOST_GOALS_SIDE_BY_SIDE = 10, 30
_MOST_DOTTED_FRACTIONS = 30
_PIXELS_A_GOAL = 14
_LONGEST_LABEL = 24
_ACCURACY_SIZE, _BELIEF_SIZE, _SQUARE_SIDE = (380, 290), (360, 210), 360
_REFERENCE = Pen(grey(0.5), 1.75, DOTTED)


def draw_results(evaluation: Evaluation, name: str, beliefs: Sequence[Belief], folder: Path) -> None:
    sheet.save(_accuracy(evaluation, name), folder / "accuracy.png")
    sheet.save(_confusion(evaluation), folder / "confusion.png")
    true_goals = len({row["goal"] for row in evaluation.dataset.episodes})
    sheet.save(_beliefs(beliefs, true_goals, evaluation.gives_probabilities), folder / "belief.png")
    if evaluation.gives_probabilities:
        sheet.save(_calibration(evaluation), folder / "calibration.png")


def _accuracy(evaluation: Evaluation, name: str) -> Image.Image:
    cells = evaluation.cells
    lines: dict[str, Verdicts] = {name: evaluation.verdicts}
    if evaluation.baseline is not None:
        lines.setdefault("nearest_goal", evaluation.baseline)
    dot = 9 if len({fraction for _, fraction in cells}) <= _MOST_DOTTED_FRACTIONS else 0
    pens = {label: Pen(colour(index), 2.25, dot=dot) for index, label in enumerate(lines)}
    majority = Pen(grey(0.3), 1.25, DASHED, dot=0.4 * dot)
    accuracy = Axis(0, 1.03, "accuracy, with 95% interval")
    panels: list[Image.Image] = []
    for mode in dict.fromkeys(mode for mode, _ in cells):
        fractions = sorted(fraction for other, fraction in cells if other == mode)
        x = Axis.around(fractions, "fraction observed")
        plot = Plot.framed(*_ACCURACY_SIZE, x, accuracy.shared(is_first=not panels))
        _REFERENCE.draw(plot, plot.at([x.start, x.stop], [evaluation.chance] * 2))
        majority.draw(plot, plot.at(fractions, [evaluation.majority(cells[mode, f]) for f in fractions]))
        for label, verdicts in reversed(lines.items()):
            estimates = [evaluation.accuracy(verdicts, cells[mode, fraction]) for fraction in fractions]
            value, low, high = np.transpose([(each.value, each.low, each.high) for each in estimates])
            _draw_interval(plot, plot.at(fractions, low), plot.at(fractions, high), pens[label])
            pens[label].draw(plot, plot.at(fractions, value))
        panels.append(plot.titled(mode))
    entries = [*pens.items(), ("majority", majority), ("chance", _REFERENCE)]
    return sheet.above([sheet.grid([panels]), sheet.legend(entries, columns=2 * len(panels))])


def _draw_interval(plot: Plot, low: np.ndarray, high: np.ndarray, pen: Pen) -> None:
    """A band; a bar where there is only one fraction."""
    outline = np.vstack([low, high[::-1]])
    outline = outline[np.isfinite(outline).all(axis=1)]
    if len(outline) > 2:
        plot.fill(outline, pen.colour, opacity=0.15)
    else:
        plot.stroke([outline], pen.colour, pen.dot, opacity=0.15)


def _confusion(evaluation: Evaluation) -> Image.Image:
    """Of the least and the most that is seen. With many goals there is room for one panel, of all views."""
    cells, count = evaluation.cells, len(evaluation.goals)
    least = min(fraction for _, fraction in cells)
    views = dict.fromkeys([*(view for view in cells if view[1] == least), max(cells, key=lambda view: view[1])])
    shown = {f"{mode} {percent(fraction)}%": cells[mode, fraction] for mode, fraction in views}
    if count > _MOST_GOALS_SIDE_BY_SIDE:
        shown = {"all views": evaluation.judged}
    side = max(_SQUARE_SIDE, _PIXELS_A_GOAL * min(count, MOST_NAMED_GOALS))
    is_named, size = count <= MOST_NAMED_GOALS, SMALL if count <= _MOST_GOALS_WITH_NUMBERS else TINY
    labels = [_short(evaluation.candidates.label(goal)) for goal in evaluation.goals]
    names = list(enumerate(labels)) if is_named else None
    x = Axis(-0.5, count - 0.5, "answer" if is_named else "answer, by its number", names, is_whole=True, size=size)
    y = Axis(count - 0.5, -0.5, "true goal", names, is_whole=True, size=size)
    panels: list[Image.Image] = []
    for title, rows in shown.items():
        counts = evaluation.verdicts.where(rows).confusion
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        plot = Plot.framed(side, side, x, y.shared(is_first=not panels))
        plot.show(shaded(shares, BLUES), (x.start, x.stop, y.start, y.stop))
        if count <= _MOST_GOALS_WITH_NUMBERS:
            for true, answer in zip(*np.nonzero(shares >= 0.005), strict=True):
                ink = WHITE if shares[true, answer] > 0.55 else BLACK
                plot.write(f"{shares[true, answer]:.0%}", plot.at([answer], [true])[0], TINY, ink)
        panels.append(plot.titled(title))
    if count <= _MOST_GOALS_WITH_NUMBERS:
        return sheet.grid([panels])
    bar = colour_bar(BLUES, Axis(0, 1, "share of the true goal's views"), side * 2 // 3)
    return sheet.beside([sheet.grid([panels]), bar])


def shown_in_beliefs(episodes: Sequence[int]) -> list[int]:
    """Of one episode for each goal, as many as the figure has room for, from the first goal to the last."""
    places = np.linspace(0, len(episodes) - 1, min(len(episodes), _MOST_BELIEFS)).round().astype(int)
    return [episodes[place] for place in places]


def _beliefs(beliefs: Sequence[Belief], true_goals: int, probabilities: bool) -> Image.Image:
    columns = min(len(beliefs), 3 if len(beliefs) <= 9 else 4)
    shares_legend = len(beliefs[0].labels) <= _MOST_COLOURED_BELIEFS
    panels = [_belief(belief, shares_legend, number % columns == 0) for number, belief in enumerate(beliefs)]
    label = sheet.text("posterior" if probabilities else "softmax of standardised scores", upward=True)
    parts = [label, sheet.grid([panels[start : start + columns] for start in range(0, len(panels), columns)])]
    notes = [f"Episodes toward {len(beliefs)} of the {true_goals:,} goals."] * (len(beliefs) < true_goals)
    if shares_legend:
        parts.append(sheet.legend(_entries(beliefs[0], range(len(beliefs[0].labels))), size=SMALL))
    else:
        notes.append(f"In colour: the true goal and its {_RIVALS} strongest rivals. In grey: the other candidates.")
    if any(len(belief.truths) > 1 for belief in beliefs):
        notes.append("Thick: the goal held. Dashed: where it changes.")
    figure = sheet.beside(parts)
    return sheet.above([sheet.paragraph(" ".join(notes), figure.width), figure]) if notes else figure


def _belief(belief: Belief, shares_legend: bool, is_first: bool) -> Image.Image:
    steps, weights = belief.steps, belief.weights
    coloured = belief.leading(_MOST_COLOURED_BELIEFS if shares_legend else _RIVALS + len(belief.truths))
    plot = Plot.framed(*_BELIEF_SIZE, Axis.around(steps, "step", is_whole=True), Axis(0, 1.02).shared(is_first))
    plot.stroke([plot.at(steps, line) for line in np.delete(weights, coloured, axis=1).T], grey(0.8), 1)
    dot = 7 if len(steps) == 1 else 0
    for index in coloured:
        Pen(colour(index), 1.5, dot=dot).draw(plot, plot.at(steps, weights[:, index]))
    ends = [*(truth.first_step for truth in belief.truths[1:]), steps[-1]]
    for truth, end in zip(belief.truths, ends, strict=True):
        if truth.index is not None:
            held = np.clip(steps, truth.first_step, end)
            plot.stroke([plot.at(held, np.interp(held, steps, weights[:, truth.index]))], colour(truth.index), 4.25)
        if truth.first_step:
            Pen(BLACK, 1.25, DASHED).draw(plot, plot.at([truth.first_step] * 2, [0, 1.02]))
    names = [_short(truth.label) + ", no candidate" * (truth.index is None) for truth in belief.truths]
    title = " → ".join(names if len(names) <= 2 else [names[0], "…", names[-1]])
    legend = None if shares_legend else _narrow_legend(_entries(belief, coloured), plot.image.width)
    return plot.titled(title if len(names) > 1 else f"true goal {title}", TEXT, legend)


def _entries(belief: Belief, candidates: Sequence[int]) -> list[tuple[str, Pen]]:
    return [(_short(belief.labels[index]), Pen(colour(index))) for index in candidates]


def _narrow_legend(entries: Sequence[tuple[str, Pen]], width: int) -> Image.Image:
    wide = sheet.legend(entries, 3, TINY)
    return wide if wide.width <= width else sheet.legend(entries, 2, TINY)


def _short(label: str) -> str:
    return shortened(label, _LONGEST_LABEL)


def _calibration(evaluation: Evaluation) -> Image.Image:
    verdicts = evaluation.verdicts.where(evaluation.judged)
    x, y = Axis(0, 1.05, "confidence (area: share of queries)"), Axis(0, 1.05, "accuracy")
    plot = Plot.framed(_SQUARE_SIDE, _SQUARE_SIDE, x, y)
    _REFERENCE.draw(plot, plot.at([0, 1], [0, 1]))
    for confidence, accuracy, weight in verdicts.calibration():
        plot.dots(plot.at([confidence], [accuracy]), colour(0), math.sqrt(60 + 1200 * weight), opacity=0.7)
    return plot.titled(f"Expected calibration error {verdicts.calibration_error:.3f}")
