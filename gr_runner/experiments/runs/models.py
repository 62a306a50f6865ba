"""What a run records of its actor's models: their learning curves, their metrics and their warnings."""

import contextlib
import dataclasses
from collections.abc import Iterable
from pathlib import Path

import numpy as np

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


class ModelLog:
    def __init__(self, agents: AgentPlan, tracker: Tracker) -> None:
        self._agents, self._tracker = agents, tracker
        self._logged_steps: dict[str, set[int]] = {}

    def on_curve(self, spec: ModelSpec, curve: Curve) -> None:
        """Logs the points that are new. Training calls this with the whole curve after each evaluation."""
        goal = spec.goals[0] if spec.goals and len(self._agents.keys) > 1 else None
        logged = self._logged_steps.setdefault(spec.key, set())
        log_curve(self._tracker, [point for point in curve if point[0] not in logged], goal)
        logged.update(step for step, _ in curve)

    def conclude(self, models: dict[Goal, ModelRecord], summary: Summary, directory: Path) -> None:
        """Once all models are there, writes their curves and enters them in the summary."""
        goal_of_model = {record: goal for goal, record in models.items()}
        curves = {record.key: curve for record in goal_of_model if (curve := record.curve())}
        for spec in {spec.key: spec for spec in self._agents.specs.values()}.values():
            self.on_curve(spec, curves.get(spec.key, []))  # A cached model's points have not been logged yet.
        write_json(directory / CURVES_FILE, curves)
        summary.models = [
            {**as_json(record), "goal": goal if len(goal_of_model) > 1 else None}
            for record, goal in goal_of_model.items()
        ]
        for model, goal in zip(summary.models, goal_of_model.values(), strict=True):
            if (files := self._agents.loaded.get(goal)) and files.manifest is None:
                model["files"] = [str(path) for path in files.paths]
        summary.metrics["model/timesteps"] = sum(record.timesteps for record in goal_of_model)
        summary.metrics |= _training_metrics(list(curves.values()))
        report_warnings(goal_of_model, summary)


def report_warnings(models: Iterable[ModelRecord], summary: Summary, preface: str = "") -> None:
    for record in models:
        for warning in record.warnings():
            if preface + warning not in summary.warnings:
                was_just_shown = record.source in ("trained", "resumed")
                with console.silenced() if was_just_shown else contextlib.nullcontext():
                    summary.warn(preface + warning)


def as_json(record: ModelRecord) -> Json:
    return {**dataclasses.asdict(record), "path": str(record.path)}


def _training_metrics(curves: list[Curve]) -> dict[str, float]:
    """Averaged over a run's models, where all of them have the metric."""
    columns: dict[str, list[float]] = {}
    for curve in curves:
        metrics = {
            f"model/{name.partition('/')[2]}": value
            for name, value in curve[-1][1].items()
            if name.startswith("curiosity/")
        }
        for prefix, name in (("eval", "model/steps_to_90"), ("eval_guided", "model/steps_to_90_guided")):
            if (steps := steps_to_learn(curve, f"{prefix}/success_rate")) is not None:
                metrics[name] = steps
        for name, value in metrics.items():
            columns.setdefault(name, []).append(value)
    return {name: float(np.mean(values)) for name, values in columns.items() if len(values) == len(curves)}
