"""What a run records of its actor's models: their learning curves, their metrics and their warnings."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from gr_runner.agents.cache import ModelCache
from gr_runner.agents.plan import AgentPlan
from gr_runner.agents.spec import ModelSpec
from gr_runner.agents.store.model_store import Curve, ModelRecord, steps_to_learn
from gr_runner.experiments.runs.publishing import log_curve
from gr_runner.storage.layout import CURVES_FILE
from gr_runner.storage.summary import Summary
from gr_runner.storage.tracking.tracker import Tracker
from gr_runner.tools import console
from gr_runner.tools.files import write_json
from gr_runner.types import Goal, Json


def obtain_models(
    agents: AgentPlan, cache: ModelCache, tracker: Tracker, summary: Summary, directory: Path
) -> dict[Goal, ModelRecord]:
    """Trains or finds the model of each goal. Logs and writes their curves, and enters them in the summary."""
    logged_steps: dict[str, set[int]] = defaultdict(set)

    def log_new_points(spec: ModelSpec, curve: Curve) -> None:
        """Training calls this with the whole curve after each evaluation."""
        goal = spec.goals[0] if spec.goals and len(agents.keys) > 1 else None
        log_curve(tracker, [point for point in curve if point[0] not in logged_steps[spec.key]], goal)
        logged_steps[spec.key].update(step for step, _ in curve)

    models = agents.obtain(cache, log_new_points)
    goal_of_model = {record: goal for goal, record in models.items()}
    curves = {record.key: curve for record in goal_of_model if (curve := record.curve())}
    for spec in {spec.key: spec for spec in agents.specs.values()}.values():
        log_new_points(spec, curves.get(spec.key, []))  # A cached model's points have not been logged yet.
    write_json(directory / CURVES_FILE, curves)
    for record, goal in goal_of_model.items():
        summary.models.append({**as_json(record), "goal": goal if len(goal_of_model) > 1 else None})
        if (files := agents.loaded.get(goal)) and files.manifest is None:
            summary.models[-1]["files"] = [str(path) for path in files.paths]
    summary.metrics["model/timesteps"] = sum(record.timesteps for record in goal_of_model)
    summary.metrics |= _training_metrics(list(curves.values()))
    report_warnings(goal_of_model, summary)
    return models


def report_warnings(models: Iterable[ModelRecord], summary: Summary, preface: str = "") -> None:
    for record in models:
        for warning in record.warnings():
            if preface + warning not in summary.warnings:
                with console.quiet(record.source in ("trained", "resumed")):  # Training has just shown the warning.
                    summary.warn(preface + warning)


def as_json(record: ModelRecord) -> Json:
    return {**vars(record), "path": str(record.path)}


def _training_metrics(curves: list[Curve]) -> dict[str, float]:
    """Averaged over a run's models, where all of them have the metric."""
    columns: dict[str, list[float]] = defaultdict(list)
    for curve in curves:
        for name, value in curve[-1][1].items():
            if name.startswith("curiosity/"):
                columns[name.replace("curiosity", "model", 1)].append(value)
        for prefix, name in (("eval", "model/steps_to_90"), ("eval_guided", "model/steps_to_90_guided")):
            if (steps := steps_to_learn(curve, f"{prefix}/success_rate")) is not None:
                columns[name].append(steps)
    return {name: float(np.mean(values)) for name, values in columns.items() if len(values) == len(curves)}
