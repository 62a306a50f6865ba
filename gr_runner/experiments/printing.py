"""The tables and lines that the terminal shows at the end of a run."""

import math
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from gr_runner.config.observing import ObserveSettings
from gr_runner.config.views import STEPS_MODE, metric_suffix, mode_name, size_label
from gr_runner.errors import shortened
from gr_runner.evaluation.measures.metrics import DECEPTIVE_POINT, DISTINCTIVENESS
from gr_runner.experiments.runs.job import Result
from gr_runner.experiments.runs.plan import Plan
from gr_runner.storage import people
from gr_runner.storage.results import describe_failures, headline_metric
from gr_runner.storage.tracking.store import Store
from gr_runner.tools import console
from gr_runner.tools.console import with_interval
from gr_runner.types import goal_label, goal_slug

_MOST_GOAL_ROWS, _LONGEST_GOAL = 30, 72
_COLUMNS = {
    "episodes": ("episodes", ".0f"),
    "success": ("success_rate", ".0%"),
    "rejected": ("rejected_attempts", ".0f"),
    "length": ("mean_length", ".1f"),
    "return": ("mean_return", ".2f"),
    "suboptimality": ("suboptimality", ".2f"),
    "over optimum": ("length_over_optimum", ".2f"),
    "distinct": ("distinct_episodes", ".0f"),
    "path distance": ("path_distance", ".3f"),
}
"""The metric and the number format of each column."""
_MEASURES = {DISTINCTIVENESS: "Worst-case distinctiveness", DECEPTIVE_POINT: "Last deceptive point"}


def short_path(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def print_mlflow_hint(store: Store, run_id: str | None) -> None:
    """Says where the run can be seen: at the server's address, or with the command that opens a local store."""
    root = short_path(store.output_root)
    words = ["gr-runner", "ui"] if root == "outputs" else ["gr-runner", "ui", f"output_root={shlex.quote(root)}"]
    if store.given_uri:
        words.append(f"tracking.uri={shlex.quote(store.shown)}")
    console.say(f"MLflow:  {store.shown if store.is_server else ' '.join(words)}   (run {run_id})")


def print_results(plan: Plan, result: Result) -> None:
    metrics, names = result.metrics, plan.facts.goal_names
    goals = [] if plan.stored and plan.stored.tasks else plan.goals
    prefixes = [(names.get(g) or goal_label(g), f"goal/{goal_slug(g)}/") for g in goals if g is not None]
    columns = {title: column for title, column in _COLUMNS.items() if f"rollout/{column[0]}" in metrics}
    if "success" not in columns:  # Without a sign of success, no attempt can have been rejected.
        columns.pop("rejected", None)
    if len(prefixes) > _MOST_GOAL_ROWS:
        console.say(f"\nThe first {_MOST_GOAL_ROWS} of {len(prefixes):,} goals; summary.json has all.")
    rows = [
        [shortened(label, _LONGEST_GOAL), *(_cell(metrics, prefix + name, style) for name, style in columns.values())]
        for label, prefix in [*prefixes[:_MOST_GOAL_ROWS], ("all", "rollout/")]
    ]
    console.say(f"\n{console.table(['goal', *columns], rows)}\n")
    if measures := [f"{title}: {metrics[name]:.2f}." for name, title in _MEASURES.items() if name in metrics]:
        console.say(" ".join(measures) + "\n")
    if plan.recognition is not None:
        print_accuracy(plan.recognition.name, plan.settings.observe, metrics)
    console.say(f"Results: {short_path(result.directory)}")
    print_mlflow_hint(plan.store, result.mlflow_run_id)


def print_accuracy(name: str, observe: ObserveSettings, metrics: dict[str, float]) -> None:
    for modes, sizes in ((observe.modes, observe.fractions), ([STEPS_MODE], observe.steps)):
        if sizes:
            console.say(_accuracy_table(name, modes, sizes, metrics))
    views = headline_metric(metrics).rpartition("/")[2]
    console.say(_overall_accuracy(metrics, views))
    if failures := describe_failures(metrics):
        console.say(failures)
    notes = [f"Chance is {metrics['recognition/chance']:.2f}."]
    if f"recognition/majority/{views}" in metrics:
        notes.append(f"The majority baseline is {metrics[f'recognition/majority/{views}']:.2f}.")
    if "recognition/calibration_error" in metrics:
        notes.append(f"Calibration error: {metrics['recognition/calibration_error']:.3f}.")
    if "recognition/switch_delay/all" in metrics:
        notes.append(f"Switch delay: {metrics['recognition/switch_delay/all']:.1f} steps.")
    if "recognition/open_set_auroc/all" in metrics:
        outside = console.counted(int(metrics["recognition/open_set_episodes"]), "episode")
        auroc = metrics["recognition/open_set_auroc/all"]
        notes.append(f"Left out: {outside} toward goals that are no candidates. Open-set AUROC: {auroc:.2f}.")
    if "recognition/commit/rate" in metrics:
        console.say(_commitment(observe.commit_at, metrics))
    console.say(" ".join(notes) + "\n")
    if people.JUDGED_QUERIES in metrics:
        _print_people(name, metrics)


def _accuracy_table(name: str, modes: list[str], sizes: Sequence[float], metrics: dict[str, float]) -> str:
    def cells(metric: str, mode: str, style: str) -> list[str]:
        return [_cell(metrics, f"recognition/{metric}/{metric_suffix((mode, size))}", style) for size in sizes]

    rows = [
        [label, mode_name(mode), *cells(metric, mode, ".2f")]
        for mode in modes
        for label, metric in {"nearest_goal": "nearest_goal", name: "accuracy"}.items()
        if f"recognition/{metric}/all" in metrics
    ]
    # Built-in modes keep equally many steps, and then share one row.
    steps = {mode: tuple(cells("steps_seen", mode, ".1f")) for mode in modes}
    shown = steps if len(set(steps.values())) > 1 else {"": steps[modes[0]]}
    rows += [["mean steps seen", mode, *means] for mode, means in shown.items()]
    return console.table(["accuracy", "view", *(size_label((modes[0], size)) for size in sizes)], rows)


def _commitment(threshold: float, metrics: dict[str, float]) -> str:
    rate, accuracy, seen = (metrics.get(f"recognition/commit/{name}", 0) for name in ("rate", "accuracy", "share_seen"))
    outcome = f", after {seen:.0%} of their steps, with accuracy {accuracy:.2f}" if rate else ""
    return f"A probability reaches {threshold:g} in {rate:.0%} of the episodes{outcome}."


def _print_people(name: str, metrics: dict[str, float]) -> None:
    own, theirs = (with_interval(*people.value_and_ends(metrics, m)) for m in (people.JUDGED_ACCURACY, people.ACCURACY))
    queries = _cell(metrics, people.JUDGED_QUERIES, ",.0f")
    rows = [
        [name, own, _cell(metrics, people.CORRELATION, "z.2f"), "-", queries],
        [people.label_of_people(metrics), theirs, "-", _cell(metrics, people.AGREEMENT, "z.2f"), queries],
    ]
    console.say(f"{console.table(['', *people.COLUMN_TITLES], rows)}\n{people.explain_terms(metrics)}\n")


def _overall_accuracy(metrics: dict[str, float], views: str) -> str:
    """`views` is "partial" or "all"."""
    value, low, high = (metrics.get(f"recognition/accuracy{end}/{views}", math.nan) for end in ("", "_low", "_high"))
    text = f"Over {views} views: {with_interval(value, low, high)}."
    if tasks := metrics.get("recognition/tasks"):
        return f"{text} " + (
            f"The 95% interval is over {tasks:.0f} tasks." if tasks > 1 else "One task gives no interval."
        )
    if math.isnan(low):
        return f"{text} One episode, or one subject, gives no interval."
    if "recognition/subjects" in metrics:
        return f"{text} The 95% interval is over {metrics['recognition/subjects']:.0f} subjects."
    return f"{text} The 95% interval is over episodes, and holds for this actor alone."


def _cell(metrics: dict[str, float], name: str, style: str) -> str:
    return format(metrics[name], style) if name in metrics else "-"
