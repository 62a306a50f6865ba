"""The tables that end a run."""

import os
import shlex
from pathlib import Path

from gr_runner.config.schema import ObserveSettings
from gr_runner.observer.views import percent
from gr_runner.runner.job import Result
from gr_runner.runner.plan import Plan
from gr_runner.tools import console
from gr_runner.tracking.store import Store, without_password
from gr_runner.types import goal_label, goal_slug

_COLUMNS = {
    "episodes": ("episodes", ".0f"),
    "success": ("success_rate", ".0%"),
    "rejected": ("rejected_attempts", ".0f"),
    "length": ("mean_length", ".1f"),
    "return": ("mean_return", ".2f"),
    "suboptimality": ("suboptimality", ".2f"),
    "distinct": ("distinct_episodes", ".0f"),
    "path distance": ("path_distance", ".3f"),
}


def short(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def ui_hint(store: Store) -> str:
    if store.is_server:
        return without_password(store.uri)
    root = "" if short(store.output_root) == "outputs" else f" output_root={shlex.quote(short(store.output_root))}"
    return f"gr-runner ui{root}" + (
        f" tracking.uri={shlex.quote(without_password(store.uri))}" if store.given_uri else ""
    )


def print_results(plan: Plan, result: Result) -> None:
    metrics = result.metrics
    prefixes = {goal_label(goal): f"goal/{goal_slug(goal)}/" for goal in plan.goals if goal is not None}
    rows = [
        [
            label,
            *(
                format(metrics[prefix + name], style) if prefix + name in metrics else "-"
                for name, style in _COLUMNS.values()
            ),
        ]
        for label, prefix in {**prefixes, "all": "rollout/"}.items()
    ]
    console.say(f"\n{console.table(['goal', *_COLUMNS], rows)}\n")
    if plan.recognizer is not None:
        print_accuracy(plan.settings.recognizer["name"], plan.settings.observe, metrics)
    console.say(f"Results: {short(result.directory)}\nMLflow:  {ui_hint(plan.store)}   (run {result.mlflow_run_id})")


def print_accuracy(name: str, observe: ObserveSettings, metrics: dict[str, float]) -> None:
    percents = [percent(fraction) for fraction in observe.fractions]
    rows = [
        [label, mode, *(f"{metrics[f'recognition/{kind}/{mode}/{p}']:.2f}" for p in percents)]
        for mode in observe.modes
        for label, kind in {"nearest_goal": "nearest_goal", name: "accuracy"}.items()
        if f"recognition/{kind}/all" in metrics
    ]
    console.say(console.table(["accuracy", "view", *(f"{p}%" for p in percents)], rows))
    error = metrics.get("recognition/calibration_error")
    console.say(
        f"Chance is {metrics['recognition/chance']:.2f}."
        + ("" if error is None else f" Calibration error: {error:.3f}.")
        + "\n"
    )
