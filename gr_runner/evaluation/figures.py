"""Draws the figures of an evaluation: accuracy, confusion, calibration, and the belief as episodes unfold."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gr_runner.config.views import STEPS_MODE, mode_name
from gr_runner.errors import shortened
from gr_runner.evaluation.evaluation import Evaluation
from gr_runner.evaluation.scored_queries import ScoredQueries
from gr_runner.plotting.belief import Belief
from gr_runner.plotting.colours import colour
from gr_runner.plotting.drawing import TINY, literal, panels, place, save, styled, thinned
from gr_runner.plotting.figures import MOST_NAMED_GOALS
from gr_runner.plotting.fonts import legible_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_BELIEF_PANELS, _MOST_BELIEF_LINES = 16, 6
_MOST_GOALS_WITH_PERCENTAGES, _MOST_CONFUSION_BINS = 10, 300
_MOST_DOTTED_SIZES = 30
_LONGEST_LABEL = 24

# Sizes in pixels.
_PIXELS_A_GOAL, _GAP, _LEGEND_HEIGHT = 14, 36, 62
_ACCURACY_SIZE, _BELIEF_SIZE, _SQUARE_SIDE = (380, 290), (360, 210), 360


@styled()
def draw_results(evaluation: Evaluation, name: str, beliefs: Sequence[Belief], folder: Path) -> None:
    save(_accuracy(evaluation, name), folder / "accuracy.png")
    save(_confusion(evaluation), folder / "confusion.png")
    true_goals = len({episode.goals_held[-1][1] for episode in evaluation.queries.observed})
    if beliefs:
        save(_beliefs(beliefs, true_goals, evaluation.gives_probabilities), folder / "belief.png")
    if evaluation.gives_probabilities:
        save(_calibration(evaluation), folder / "calibration.png")
    if evaluation.commits:
        save(_commitment(evaluation), folder / "commit.png")


def _accuracy(evaluation: Evaluation, name: str) -> "Figure":
    by_kind = evaluation.judged_by_kind
    lines: dict[str, ScoredQueries] = {name: evaluation.scored}
    if evaluation.baseline is not None:
        lines.setdefault("nearest_goal", evaluation.baseline)
    marker = "o" if len({size for _, size in by_kind}) <= _MOST_DOTTED_SIZES else ""
    modes = list(dict.fromkeys(mode for mode, _ in by_kind))
    figure, grid = panels(len(modes), len(modes), _ACCURACY_SIZE, (_GAP, 0))
    for axes, mode in zip(grid, modes, strict=True):
        sizes = sorted(size for other, size in by_kind if other == mode)
        for index, (label, scored) in enumerate(lines.items()):
            estimates = [evaluation.accuracy(scored, by_kind[mode, size]) for size in sizes]
            value, low, high = np.transpose([(each.value, each.low, each.high) for each in estimates])
            band_width = 6 if len(sizes) == 1 else 0  # The outline makes a bar of a band without width.
            axes.fill_between(sizes, low, high, color=colour(index), alpha=0.15, linewidth=band_width)
            axes.plot(sizes, value, color=colour(index), marker=marker, label=literal(label), zorder=4 - index)
        majority = [evaluation.majority(by_kind[mode, size]) for size in sizes]
        axes.plot(sizes, majority, "--", color="0.3", linewidth=0.9, marker=marker, markersize=2, label="majority")
        axes.axhline(evaluation.chance, color="0.5", linestyle=":", label="chance")
        axes.set_title(literal(mode_name(mode)))
        axes.locator_params("x", nbins=4, integer=mode == STEPS_MODE)
        _set_ticks(axes, is_leftmost=axes is grid[0])
    units = dict.fromkeys("number of steps" if mode == STEPS_MODE else "fraction" for mode in modes)
    _label_panels(figure, f"{' or '.join(units)} observed", "accuracy, with 95% interval")
    _legend_below(figure, 2 * len(modes))
    return figure


def _set_ticks(axes: "Axes", is_leftmost: bool) -> None:
    """Give a panel of values from 0 to 1 only the ticks that it shows. Ticks are what takes matplotlib longest."""
    left, right = axes.get_xlim()
    axes.set_xticks([tick for tick in axes.get_xticks() if left <= tick <= right])
    axes.set_ylim(0, 1.03)
    axes.yaxis.set_visible(is_leftmost)
    if is_leftmost:
        axes.set_yticks((0, 0.5, 1))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_label_coords(0, 0)  # Finding a place for the empty label would measure the ticks again.


def _label_panels(figure: "Figure", x_label: str, y_label: str) -> None:
    width, height = figure.bbox.size
    figure.text(*place(figure, width / 2, height + 30), x_label, ha="center", va="top")
    figure.text(*place(figure, -40, height / 2), y_label, rotation=90, ha="right", va="center")


def _legend_below(figure: "Figure", columns: int) -> None:
    """One legend for panels that all have the lines of the first."""
    below = place(figure, figure.bbox.width / 2, figure.bbox.height + 44)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="upper center", bbox_to_anchor=below, ncols=columns)


def _confusion(evaluation: Evaluation) -> "Figure":
    """The share of each true goal's views that got each answer. Like the headline, it leaves out whole episodes."""
    count, by_suffix = len(evaluation.goals), evaluation.by_suffix(evaluation.judged)
    suffix = "partial" if "partial" in by_suffix else "all"
    scored, ends = evaluation.scored.where(by_suffix[suffix]), (-0.5, count - 0.5)
    counts = scored.confusion(_MOST_CONFUSION_BINS)
    views = np.histogram(scored.truth, len(counts), ends)[0]  # Unlike the matrix, this includes the failed views.
    shares = counts / np.maximum(views[:, None], 1)
    side = max(_SQUARE_SIDE, _PIXELS_A_GOAL * min(count, MOST_NAMED_GOALS))
    figure, (axes,) = panels(1, 1, (side, side))
    image = axes.imshow(shares, "Blues", vmin=0, vmax=1, extent=(*ends, *ends[::-1]), interpolation="nearest")
    axes.set(title=f"{suffix} views", xlabel="answer", ylabel="true goal")
    if count <= MOST_NAMED_GOALS:
        names = legible_names([evaluation.candidates.label(goal) for goal in evaluation.goals], evaluation.goals)
        labels = list(map(_short, names))
        axes.set_xticks(range(count), labels, size=TINY, rotation=90)
        axes.set_yticks(range(count), labels, size=TINY)
    if count <= _MOST_GOALS_WITH_PERCENTAGES:
        for true, answer in np.argwhere(shares >= 0.005):
            ink = "white" if shares[true, answer] > 0.55 else "black"
            axes.text(answer, true, f"{shares[true, answer]:.0%}", size=TINY, color=ink, ha="center", va="center")
    else:
        figure.colorbar(image, axes.inset_axes((1.05, 0.15, 14 / side, 0.7)), label="share of the true goal's views")
    return figure


def shown_in_beliefs(episodes: Sequence[int]) -> list[int]:
    """Picks evenly from `episodes` as many as the belief figure has room for."""
    return thinned(np.array(episodes), _MOST_BELIEF_PANELS).tolist()


def _beliefs(beliefs: Sequence[Belief], true_goals: int, probabilities: bool) -> "Figure":
    columns = min(len(beliefs), 3 if len(beliefs) <= 9 else 4)
    shares_legend = len({tuple(belief.leading(_MOST_BELIEF_LINES)) for belief in beliefs}) == 1
    legend_height = 0 if shares_legend else _LEGEND_HEIGHT
    figure, grid = panels(len(beliefs), columns, _BELIEF_SIZE, (_GAP, legend_height + 66))
    for number, (axes, belief) in enumerate(zip(grid, beliefs, strict=True)):
        _belief(axes, belief)
        axes.set_title(_true_goals(belief), size="medium", pad=6 if shares_legend else 46)
        axes.locator_params("x", integer=True, nbins=4, min_n_ticks=1)
        _set_ticks(axes, is_leftmost=number % columns == 0)
        if not shares_legend:
            axes.legend(loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=2, fontsize=TINY, labelspacing=0.2)
    if shares_legend:
        _legend_below(figure, 2 * columns)
    _label_panels(figure, "step", "posterior" if probabilities else "softmax of standardised scores")
    note = f"Episodes toward {len(beliefs)} of the {true_goals:,} goals.\nThick: the true goal. Thin: its main rivals."
    figure.text(*place(figure, figure.bbox.width / 2, -legend_height - 36), note, ha="center", va="bottom")
    return figure


def _belief(axes: "Axes", belief: Belief) -> None:
    steps, weights = belief.steps, belief.weights
    for index in belief.leading(_MOST_BELIEF_LINES):
        label, marker = _short(belief.names[index]), "o" if len(steps) == 1 else ""
        axes.plot(steps, weights[:, index], color=colour(index), linewidth=1.1, marker=marker, label=label)
    ends = [*(truth.first_step for truth in belief.truths[1:]), steps[-1]]
    for truth, end in zip(belief.truths, ends, strict=True):
        if truth.index is not None:
            held = np.clip(steps, truth.first_step, end)
            axes.plot(held, np.interp(held, steps, weights[:, truth.index]), color=colour(truth.index), linewidth=3)
        if truth.first_step:
            axes.axvline(truth.first_step, color="black", linestyle="--", linewidth=0.9)


def _true_goals(belief: Belief) -> str:
    names = [
        f"{_short(truth.label)}, no candidate" if truth.index is None else _short(belief.names[truth.index])
        for truth in belief.truths
    ]
    return " → ".join(names if len(names) <= 2 else [names[0], "…", names[-1]])


def _short(label: str) -> str:
    return literal(shortened(label, _LONGEST_LABEL))


def _calibration(evaluation: Evaluation) -> "Figure":
    scored = evaluation.scored.where(evaluation.pooled)
    figure, (axes,) = panels(1, 1, (_SQUARE_SIDE, _SQUARE_SIDE))
    confidence, accuracy, share = scored.calibration().T
    axes.plot([0, 1], [0, 1], ":", color="0.5")
    axes.scatter(confidence, accuracy, s=30 + 620 * share, color=colour(0), alpha=0.7, linewidths=0, clip_on=False)
    axes.set(xlim=(0, 1.05), ylim=(0, 1.05), xlabel="confidence (area: share of queries)", ylabel="accuracy")
    axes.set_title(f"Expected calibration error {scored.calibration_error:.3f}")
    return figure


def _commitment(evaluation: Evaluation) -> "Figure":
    """Accuracy against earliness, with a dot for each threshold at which some episode commits."""
    points = {at: metrics for at, metrics in evaluation.commits.items() if metrics["rate"]}
    seen, accuracy, rate = ([each[name] for each in points.values()] for name in ("share_seen", "accuracy", "rate"))
    figure, (axes,) = panels(1, 1, _ACCURACY_SIZE)
    axes.plot(seen, accuracy, color=colour(0), linewidth=1.1)
    axes.scatter(seen, accuracy, s=10 + 90 * np.array(rate), color=colour(0), linewidths=0, clip_on=False)
    if chosen := points.get(evaluation.commit_at):
        axes.plot(chosen["share_seen"], chosen["accuracy"], "ko", fillstyle="none", markersize=14, clip_on=False)
    axes.axhline(evaluation.chance, color="0.5", linestyle=":")
    axes.set(xlim=(0, 1.03), xticks=(0, 0.5, 1))
    _set_ticks(axes, is_leftmost=True)
    axes.set_title(f"A dot for each threshold, and a ring at {evaluation.commit_at:g}", size="medium", pad=10)
    _label_panels(figure, "share of the episode seen (area: share that commits)", "accuracy of the commitments")
    return figure
