"""One trial: a run for each seed, watched so that a poor training is cut short."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from gr_runner.agents.cache import CurveListener, ModelCache
from gr_runner.agents.spec import ModelSpec
from gr_runner.agents.store.model_store import Curve, ModelRecord
from gr_runner.errors import Killed, UserError, describe
from gr_runner.experiments.runs.job import Job, Result, write_traceback
from gr_runner.experiments.runs.plan import Plan, make_plan
from gr_runner.experiments.tuning.objective import STAGES, Objective
from gr_runner.experiments.tuning.study import is_unpromising
from gr_runner.experiments.tuning.trial import Trial, read_trials
from gr_runner.experiments.tuning.trial_configs import Exam
from gr_runner.storage.layout import LOCK_FILE, RunFolder
from gr_runner.storage.results import read_curves
from gr_runner.storage.summary import Summary
from gr_runner.storage.tracking.mlflow_run import PARENT_TAG, MlflowRun
from gr_runner.storage.tracking.store import Store
from gr_runner.storage.tracking.tracker import Tracker
from gr_runner.tools import console
from gr_runner.tools.secrets import masked
from gr_runner.tools.space import DiskFullError

VALUE_METRIC = "tune/value"


class Pruned(Killed):
    def __init__(self, step: int, stages: list[float]) -> None:
        super().__init__()
        self.reason, self.stages = f"Pruned at step {step:,}, below the median of the finished trials.", stages


class _PruningCache(ModelCache):
    """Judges one model's curve point by point, so the verdict is the same if it is trained, resumed or cached."""

    def __init__(self, output_root: Path, key: str, objective: Objective, search: Path) -> None:
        super().__init__(output_root)
        self._key, self._objective, self._search = key, objective, search
        self._points = self._stages = 0

    def obtain(self, specs: Sequence[ModelSpec], listener: CurveListener | None = None) -> list[ModelRecord]:
        def listen(spec: ModelSpec, curve: Curve) -> None:
            if listener:
                listener(spec, curve)
            if spec.key == self._key:
                self._judge(spec, curve)

        try:
            if specs[0].key == self._key and self.has(self._key):
                listen(specs[0], super().obtain(specs[:1], listen)[0].curve())
            return super().obtain(specs, listen)
        except Pruned:
            self.abandon(self._key)
            raise

    def _judge(self, spec: ModelSpec, curve: Curve) -> None:
        for count in range(self._points + 1, len(curve) + 1):
            stages = self._objective.stages(curve[:count], spec.learning.train.timesteps)
            if self._stages < len(stages) < STAGES:
                finished = [trial for trial in read_trials(self._search) if trial.state == "finished"]
                if is_unpromising(stages, finished):
                    raise Pruned(curve[count - 1][0], stages)
            self._points, self._stages = count, len(stages)


@dataclass(frozen=True)
class Judge:
    """All that a worker needs."""

    exam: Exam
    objective: Objective
    search: Path
    store: Store
    experiment: str
    parent_run_id: str

    def __call__(self, number: int) -> None:
        """Ends by writing the trial's file, unless it is killed or the disk is full."""
        # After a kill, the last worker on this trial may take a moment to end, or may just have finished it.
        with FileLock(self.search / str(number) / LOCK_FILE), console.silenced():
            trial = Trial.read(self.search, number)
            if trial.state != "pending":
                return
            try:
                self._judge(trial)
            except Pruned as pruned:
                trial.state, trial.stages, trial.reason = "pruned", pruned.stages, pruned.reason
            except DiskFullError:
                raise
            except (Exception, SystemExit) as error:
                trial.state, trial.reason = "failed", masked(describe(error))
                if not isinstance(error, UserError):
                    write_traceback(trial.folder(self.search))
            trial.write(self.search)

    def _judge(self, trial: Trial) -> None:
        objective, values, tie_breaks = self.objective, [], []
        for repeat in range(self.exam.repeats):
            plan = self._plan(trial, repeat)
            result, timesteps = self._run(trial, repeat, plan), plan.settings.train.timesteps
            by_key = read_curves(RunFolder(result.directory))
            curves = [by_key[key] for key in plan.actor_keys if key in by_key]
            if repeat == 0 and curves:
                trial.stages = objective.stages(curves[0], timesteps, has_ended=True)
            values.append(objective.value(plan, result))
            tie_breaks.append(objective.tie_breaks(result, curves, timesteps))
            self._log_value(result, values[-1])
        trial.state, trial.value = "finished", float(np.mean(values))
        trial.tie_breaks = np.mean(tie_breaks, axis=0).tolist()

    def _plan(self, trial: Trial, repeat: int) -> Plan:
        try:
            plan = make_plan(self.exam.job(trial.values, repeat))
        except UserError as error:
            self._log_refusal(trial, repeat, masked(str(error)))
            raise
        if repeat == 0 and trial.values and self.objective.may_prune and plan.actor_keys:
            plan.cache = _PruningCache(plan.settings.output_root, plan.actor_keys[0], self.objective, self.search)
        return plan

    def _run(self, trial: Trial, repeat: int, plan: Plan) -> Result:
        folder = trial.folder(self.search) / f"seed-{repeat}"
        with contextlib.suppress(UserError):
            summary = Summary.read(folder)
            if summary.status == "finished" and summary.upload == "complete":  # Before the search was killed.
                return Result.of(folder, summary)
        return Job(plan, RunFolder(folder), self._name(trial, repeat), self.parent_run_id).execute()

    def _name(self, trial: Trial, repeat: int) -> str:
        return f"trial {trial.number}{f', seed {repeat}' * (self.exam.repeats > 1)}: {trial.label}"

    def _log_value(self, result: Result, value: float) -> None:
        """The trial's file is what counts, so an outage here is none of its failures."""
        if Summary.read(result.directory).upload != "complete":
            return
        with contextlib.suppress(UserError):
            run = MlflowRun(self.store, self.experiment, result.directory)
            if run.resume(result.mlflow_run_id, origin=""):
                tracker = _tracker(run)
                tracker.log_scalars({VALUE_METRIC: value})
                tracker.close("finished", None)

    def _log_refusal(self, trial: Trial, repeat: int, reason: str) -> None:
        with contextlib.suppress(UserError):
            run = MlflowRun(self.store, self.experiment, trial.folder(self.search))
            run.create(self._name(trial, repeat), {PARENT_TAG: self.parent_run_id})
            tracker = _tracker(run)
            tracker.log_config(trial.values)
            tracker.close("failed", reason)


def _tracker(run: MlflowRun) -> Tracker:
    tracker = Tracker(console.warn)
    tracker.add(run)
    return tracker
