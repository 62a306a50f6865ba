"""A run's account of its actor's models: their curves, in the tracker and the folder, and their metrics."""

import contextlib
import dataclasses
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from gr_runner.agents.plan import AgentPlan
from gr_runner.agents.spec import ModelSpec
from gr_runner.agents.store.history import learning_curve, steps_to_learn, training_warnings
from gr_runner.agents.store.model_store import Curve, ModelRecord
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

    def on_curve(self, spec: ModelSpec, curve: Curve, at_close: bool = False) -> None:
        goal = spec.goals[0] if spec.goals and len(self._agents.keys) > 1 else None
        logged = self._logged_steps.setdefault(spec.key, set())
        log_curve(self._tracker, [point for point in curve if point[0] not in logged], goal, at_close)
        logged.update(step for step, _ in curve)

    def conclude(self, models: dict[Goal, ModelRecord], summary: Summary, directory: Path) -> None:
        one_goal_of = {record: goal for goal, record in models.items()}
        curves = {record.key: curve for record in one_goal_of if (curve := learning_curve(record))}
        for spec in {spec.key: spec for spec in self._agents.specs.values()}.values():
            self.on_curve(spec, curves.get(spec.key, []), at_close=True)  # Probes, and a cached model's points.
        write_json(directory / CURVES_FILE, curves)
        summary.models = [
            {**as_json(record), "goal": goal if len(one_goal_of) > 1 else None} for record, goal in one_goal_of.items()
        ]
        for model, goal in zip(summary.models, one_goal_of.values(), strict=True):
            if (files := self._agents.loaded.get(goal)) and files.manifest is None:
                model["files"] = [str(path) for path in files.paths]
        summary.metrics["model/timesteps"] = sum(record.timesteps for record in one_goal_of)
        summary.metrics |= _training_metrics(list(curves.values()))
        report_warnings(one_goal_of, summary)


def report_warnings(models: Iterable[ModelRecord], summary: Summary, preface: str = "") -> None:
    for record in models:
        for warning in training_warnings(record):
            if preface + warning not in summary.warnings:
                was_just_shown = record.source in ("trained", "resumed")
                with console.silenced() if was_just_shown else contextlib.nullcontext():
                    summary.warn(preface + warning)


def as_json(record: ModelRecord) -> Json:
    return {**dataclasses.asdict(record), "path": str(record.path)}


def _training_metrics(curves: list[Curve]) -> dict[str, float]:
    """Averaged over a run's models, where all of them have the figure."""
    columns: dict[str, list[float]] = {}
    for curve in curves:
        figures = {
            f"model/{name.partition('/')[2]}": value
            for name, value in curve[-1][1].items()
            if name.startswith("curiosity/")
        }
        for prefix, name in (("eval", "model/steps_to_90"), ("eval_guided", "model/steps_to_90_guided")):
            if (steps := steps_to_learn(curve, f"{prefix}/success_rate")) is not None:
                figures[name] = steps
        for name, value in figures.items():
            columns.setdefault(name, []).append(value)
    return {name: float(np.mean(values)) for name, values in columns.items() if len(values) == len(curves)}
