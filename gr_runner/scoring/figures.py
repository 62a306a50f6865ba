"""Figures of a recognizer's results."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gr_runner.config.fractions import percent
from gr_runner.media.style import colour, literal, panels, save
from gr_runner.media.video import Belief
from gr_runner.scoring.evaluation import Evaluation

MAX_BELIEFS = 9
_BELIEFS_IN_A_ROW = 3


def draw_results(evaluation: Evaluation, name: str, beliefs: Sequence[Belief], folder: Path) -> None:
    _accuracy(evaluation, literal(name), folder / "accuracy.png")
    _confusion(evaluation, folder / "confusion.png")
    _beliefs(beliefs, evaluation.gives_probabilities, folder / "belief.png")
    if evaluation.gives_probabilities:
        _calibration(evaluation, folder / "calibration.png")


def _accuracy(evaluation: Evaluation, name: str, path: Path) -> None:
    cells = evaluation.cells
    modes = list(dict.fromkeys(mode for mode, _ in cells))
    figure, (row,) = panels(1, len(modes), 4, 3.4, sharey=True)
    for axes, mode in zip(row, modes, strict=True):
        fractions = sorted(fraction for other, fraction in cells if other == mode)
        for index, (label, verdicts) in enumerate([(name, evaluation.verdicts), ("nearest_goal", evaluation.baseline)]):
            if verdicts is not None:
                value, low, high, _ = np.transpose([evaluation.accuracy(verdicts, cells[mode, f]) for f in fractions])
                axes.plot(fractions, value, "o-", color=colour(index), label=label, zorder=3 - index)
                axes.fill_between(fractions, low, high, color=colour(index), alpha=0.15, linewidth=0)
        axes.axhline(evaluation.chance, color="0.5", linestyle=":", label="chance")
        axes.set(title=literal(mode), xlabel="fraction observed", ylim=(0, 1.03))
    row[0].set_ylabel("accuracy, with 95% interval")
    row[-1].legend(loc="lower right", frameon=False)
    save(figure, path)


def _confusion(evaluation: Evaluation, path: Path) -> None:
    cells, labels = evaluation.cells, [literal(evaluation.candidates.label(goal)) for goal in evaluation.goals]
    least = min(fraction for _, fraction in cells)
    shown = dict.fromkeys([*(view for view in cells if view[1] == least), max(cells, key=lambda view: view[1])])
    figure, (row,) = panels(1, len(shown), 4, 4.2, sharey=True)
    for axes, (mode, fraction) in zip(row, shown, strict=True):
        counts = evaluation.verdicts.where(cells[mode, fraction]).confusion
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        axes.set(title=literal(f"{mode} {percent(fraction)}%"), xlabel="answer")
        if len(labels) <= 12:
            axes.set_xticks(range(len(labels)), labels, rotation=60, ha="right", fontsize=8)
            axes.set_yticks(range(len(labels)), labels, fontsize=8)
            for true, answer in zip(*np.nonzero(shares >= 0.005), strict=True):
                ink = "white" if shares[true, answer] > 0.55 else "black"
                axes.text(answer, true, f"{shares[true, answer]:.0%}", ha="center", va="center", fontsize=7, color=ink)
    row[0].set_ylabel("true goal")
    save(figure, path)


def _beliefs(beliefs: Sequence[Belief], probabilities: bool, path: Path) -> None:
    figure, grid = panels(
        math.ceil(len(beliefs) / _BELIEFS_IN_A_ROW), min(_BELIEFS_IN_A_ROW, len(beliefs)), 3.9, 2.6, sharey=True
    )
    for axes, belief in zip(grid.flat, beliefs, strict=False):
        for index, label in enumerate(belief.labels):
            width = 2.6 if index == belief.true_index else 1
            axes.plot(
                belief.steps, belief.weights[:, index], color=colour(index), linewidth=width, label=literal(label)
            )
        outside = ", no candidate" if belief.true_index is None else ""
        axes.set(title=literal(f"true goal {belief.true_label}{outside}"), xlabel="step", ylim=(0, 1.02))
    for axes in grid.flat[len(beliefs) :]:
        axes.set_visible(False)
    figure.supylabel("posterior" if probabilities else "softmax of standardised scores", fontsize=10)
    figure.legend(*grid.flat[0].get_legend_handles_labels(), loc="outside right upper", frameon=False, fontsize=8)
    save(figure, path)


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
