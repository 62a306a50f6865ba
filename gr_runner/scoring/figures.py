"""Figures of a recognizer's results."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from gr_runner.config.fractions import percent
from gr_runner.errors import shortened
from gr_runner.media.belief import Belief
from gr_runner.media.figures import MOST_NAMED_GOALS
from gr_runner.media.style import colour, literal, panels, save
from gr_runner.scoring.evaluation import Evaluation
from gr_runner.scoring.verdicts import Verdicts

_MOST_BELIEFS = 16
_MOST_COLOURED_BELIEFS = 10
_RIVALS = 3
_MOST_GOALS_WITH_NUMBERS, _MOST_GOALS_SIDE_BY_SIDE = 10, 30
_INCHES_A_GOAL = 0.115
_LONGEST_LABEL = 24


def draw_results(evaluation: Evaluation, name: str, beliefs: Sequence[Belief], folder: Path) -> None:
    _accuracy(evaluation, literal(name), folder / "accuracy.png")
    _confusion(evaluation, folder / "confusion.png")
    true_goals = len({row["goal"] for row in evaluation.dataset.episodes})
    _beliefs(beliefs, true_goals, evaluation.gives_probabilities, folder / "belief.png")
    if evaluation.gives_probabilities:
        _calibration(evaluation, folder / "calibration.png")


def _accuracy(evaluation: Evaluation, name: str, path: Path) -> None:
    cells = evaluation.cells
    modes = list(dict.fromkeys(mode for mode, _ in cells))
    lines: dict[str, Verdicts | None] = {name: evaluation.verdicts}
    lines.setdefault("nearest_goal", evaluation.baseline)
    figure, (row,) = panels(1, len(modes), 4, 3.7, sharey=True)
    for axes, mode in zip(row, modes, strict=True):
        fractions = sorted(fraction for other, fraction in cells if other == mode)
        for index, (label, verdicts) in enumerate(lines.items()):
            if verdicts is not None:
                value, low, high, _ = np.transpose([evaluation.accuracy(verdicts, cells[mode, f]) for f in fractions])
                axes.plot(fractions, value, "o-", color=colour(index), label=label, zorder=3 - index)
                axes.fill_between(fractions, low, high, color=colour(index), alpha=0.15, linewidth=0)
        majority = [evaluation.majority(cells[mode, fraction]) for fraction in fractions]
        axes.plot(fractions, majority, "_--", color="0.3", linewidth=1, label="majority")
        axes.axhline(evaluation.chance, color="0.5", linestyle=":", label="chance")
        axes.set(title=literal(mode), xlabel="fraction observed", ylim=(0, 1.03))
    row[0].set_ylabel("accuracy, with 95% interval")
    figure.legend(*row[-1].get_legend_handles_labels(), loc="outside lower center", ncols=2 * len(modes), frameon=False)
    save(figure, path)


def _confusion(evaluation: Evaluation, path: Path) -> None:
    """Of the least and the most that is seen. With many goals there is room for one panel, of all views."""
    cells, count = evaluation.cells, len(evaluation.goals)
    least = min(fraction for _, fraction in cells)
    views = dict.fromkeys([*(view for view in cells if view[1] == least), max(cells, key=lambda view: view[1])])
    shown = {f"{mode} {percent(fraction)}%": cells[mode, fraction] for mode, fraction in views}
    if count > _MOST_GOALS_SIDE_BY_SIDE:
        shown = {"all views": evaluation.judged}
    side = float(np.clip(_INCHES_A_GOAL * count, 3.2, _INCHES_A_GOAL * MOST_NAMED_GOALS))
    figure, (row,) = panels(1, len(shown), side + 1, side + 1, sharey=True)
    labels = [_short(evaluation.candidates.label(goal)) for goal in evaluation.goals]
    for axes, (title, rows) in zip(row, shown.items(), strict=True):
        counts = evaluation.verdicts.where(rows).confusion
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
        axes.set(title=literal(title), xlabel="answer" if count <= MOST_NAMED_GOALS else "answer, by its number")
        if count <= MOST_NAMED_GOALS:
            axes.set_xticks(range(count), labels, rotation=90, fontsize=7)
            axes.set_yticks(range(count), labels, fontsize=7)
        if count <= _MOST_GOALS_WITH_NUMBERS:
            for true, answer in zip(*np.nonzero(shares >= 0.005), strict=True):
                ink = "white" if shares[true, answer] > 0.55 else "black"
                axes.text(answer, true, f"{shares[true, answer]:.0%}", ha="center", va="center", fontsize=7, color=ink)
    if count > _MOST_GOALS_WITH_NUMBERS:
        figure.colorbar(image, ax=row, label="share of the true goal's views", shrink=0.7, aspect=35, pad=0.015)
    row[0].set_ylabel("true goal")
    save(figure, path)


def shown_in_beliefs(episodes: Sequence[int]) -> list[int]:
    """Of one episode for each goal, as many as the figure has room for, from the first goal to the last."""
    places = np.linspace(0, len(episodes) - 1, min(len(episodes), _MOST_BELIEFS)).round().astype(int)
    return [episodes[place] for place in places]


def _beliefs(beliefs: Sequence[Belief], true_goals: int, probabilities: bool, path: Path) -> None:
    columns = min(len(beliefs), 3 if len(beliefs) <= 9 else 4)
    figure, grid = panels(math.ceil(len(beliefs) / columns), columns, 3.9, 2.6, sharey=True)
    shares_legend = len(beliefs[0].labels) <= _MOST_COLOURED_BELIEFS
    for axes, belief in zip(grid.flat, beliefs, strict=False):
        _draw_belief(
            axes, belief, belief.leading(_MOST_COLOURED_BELIEFS if shares_legend else _RIVALS + len(belief.truths))
        )
        if not shares_legend:
            axes.set(ylim=(0, 1.3), yticks=[0, 0.5, 1])  # Room for the legend.
            axes.legend(loc="upper center", ncols=3, fontsize=7, frameon=False, borderaxespad=0, columnspacing=1)
    for axes in grid.flat[len(beliefs) :]:
        axes.set_visible(False)
    figure.supylabel("posterior" if probabilities else "softmax of standardised scores", fontsize=10)
    notes = [f"Episodes toward {len(beliefs)} of the {true_goals:,} goals."] * (len(beliefs) < true_goals)
    if shares_legend:
        lines = [Line2D([], [], color=colour(index)) for index in range(len(beliefs[0].labels))]
        figure.legend(
            lines, list(map(_short, beliefs[0].labels)), loc="outside right center", frameon=False, fontsize=8
        )
    else:
        notes.append(f"In colour: the true goal and its {_RIVALS} strongest rivals. In grey: the other candidates.")
    if any(len(belief.truths) > 1 for belief in beliefs):
        notes.append("Thick: the goal held. Dashed: where it changes.")
    if notes:
        figure.suptitle(" ".join(notes), fontsize=10, wrap=True)
    save(figure, path)


def _draw_belief(axes: Axes, belief: Belief, coloured: Sequence[int]) -> None:
    steps, weights = belief.steps, belief.weights
    others = [np.column_stack([steps, line]) for line in np.delete(weights, coloured, axis=1).T]
    axes.add_collection(LineCollection(others, colors="0.8", linewidths=0.6))
    for index in coloured:
        axes.plot(steps, weights[:, index], color=colour(index), linewidth=1, label=_short(belief.labels[index]))
    ends = [*(truth.first_step for truth in belief.truths[1:]), steps[-1]]
    for truth, end in zip(belief.truths, ends, strict=True):
        if truth.index is not None:
            held = np.clip(steps, truth.first_step, end)
            axes.plot(held, np.interp(held, steps, weights[:, truth.index]), color=colour(truth.index), linewidth=2.8)
        if truth.first_step:
            axes.axvline(truth.first_step, color="black", linestyle="--", linewidth=1)
    names = [_short(truth.label) + ", no candidate" * (truth.index is None) for truth in belief.truths]
    title = " → ".join(names if len(names) <= 2 else [names[0], "…", names[-1]])
    axes.set_title(title if len(names) > 1 else f"true goal {title}", fontsize=10)
    axes.set(xlabel="step", ylim=(0, 1.02))


def _short(label: str) -> str:
    return literal(shortened(label, _LONGEST_LABEL))


def _calibration(evaluation: Evaluation, path: Path) -> None:
    figure, ((axes,),) = panels(1, 1, 4.2, 4)
    verdicts = evaluation.verdicts.where(evaluation.judged)
    confidence, accuracy, weight = verdicts.calibration().T
    axes.plot([0, 1], [0, 1], ":", color="0.5")
    axes.scatter(confidence, accuracy, s=20 + 500 * weight, alpha=0.7, clip_on=False)
    title = f"Expected calibration error {verdicts.calibration_error:.3f}"
    axes.set(
        title=title, xlabel="confidence (area: share of queries)", ylabel="accuracy", xlim=(0, 1.05), ylim=(0, 1.05)
    )
    save(figure, path)
