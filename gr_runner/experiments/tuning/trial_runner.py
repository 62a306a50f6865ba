"""Runs one trial as an ordinary run for each condition and seed, or until its first agent is seen to learn poorly."""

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
from gr_runner.experiments.runs.sharing import SharedRecordings
from gr_runner.experiments.tuning.objective import STAGES, Objective, UnknownMetricError
from gr_runner.experiments.tuning.study import should_prune
from gr_runner.experiments.tuning.trial import Trial, read_trials
from gr_runner.experiments.tuning.trial_configs import TrialConfigs
from gr_runner.storage.layout import LOCK_FILE, RunFolder
from gr_runner.storage.results import read_curves
from gr_runner.storage.summary import Summary
from gr_runner.storage.tracking.run_names import run_list_labels
from gr_runner.tools import console
from gr_runner.tools.secrets import masked
from gr_runner.tools.space import DiskFullError

_RECORDINGS_FOLDER = ".recordings"


class Pruned(Killed):
    """Stops a training from inside its curve listener. The run is then recorded as killed."""

    def __init__(self, step: int, stages: list[float]) -> None:
        super().__init__()
        self.reason, self.stages = f"Pruned at step {step:,}, below the median of the finished trials.", stages


class _PruningCache(ModelCache):
    """A model cache that raises `Pruned` when the learning curve of the model `key` falls behind the finished trials.

    It goes through the curve point by point, so it decides alike for a model that is trained, resumed or cached.
    """

    def __init__(self, output_root: Path, key: str, objective: Objective, search: Path) -> None:
        super().__init__(output_root)
        self._key, self._objective, self._search = key, objective, search
        self._points_seen = self._stages_seen = 0

    def obtain(self, specs: Sequence[ModelSpec], listener: CurveListener | None = None) -> list[ModelRecord]:
        def listen(spec: ModelSpec, curve: Curve) -> None:
            if listener:
                listener(spec, curve)
            if spec.key == self._key:
                self._prune_if_behind(spec, curve)

        try:
            if specs[0].key == self._key and self.has(self._key):
                listen(specs[0], super().obtain(specs[:1], listen)[0].curve())
            return super().obtain(specs, listen)
        except Pruned:
            self.abandon(self._key)
            raise

    def _prune_if_behind(self, spec: ModelSpec, curve: Curve) -> None:
        for count in range(self._points_seen + 1, len(curve) + 1):
            stages = self._objective.stages(curve[:count], spec.learning.train.timesteps)
            if self._stages_seen < len(stages) < STAGES and should_prune(stages, _finished_trials(self._search)):
                raise Pruned(curve[count - 1][0], stages)
            self._points_seen, self._stages_seen = count, len(stages)


@dataclass(frozen=True)
class TrialRunner:
    """Runs a trial, given its number. It is pickled and sent to each worker."""

    conditions: list[TrialConfigs]
    objective: Objective
    search: Path
    """The search's folder."""
    parent_run_id: str

    def __call__(self, number: int) -> None:
        """Write the result to the trial's file. After a kill or on a full disk, the trial stays pending."""
        # After a kill, the last worker on this trial may take a moment to end, or may just have finished it.
        with FileLock(self.search / str(number) / LOCK_FILE), console.silenced():
            trial = Trial.read(self.search, number)
            if trial.state != "pending":
                return
            try:
                self._run_conditions(trial)
            except Pruned as pruned:
                trial.state, trial.stages, trial.reason = "pruned", pruned.stages, pruned.reason
            except DiskFullError:
                raise
            except (Exception, SystemExit) as error:
                if isinstance(error, UnknownMetricError) and not _finished_trials(self.search):
                    raise  # The other trials would fail in the same way, so this stops the search.
                name = self.conditions[len(trial.by_condition)].condition.name
                trial.state, trial.reason = "failed", f"With {name}: " * bool(name) + masked(describe(error))
                if not isinstance(error, UserError):
                    write_traceback(trial.folder(self.search))
            trial.write(self.search)

    def _run_conditions(self, trial: Trial) -> None:
        """A failure in one condition fails the trial, which would otherwise be ranked on the others alone."""
        tie_breaks: list[list[float]] = []
        for number, configs in enumerate(self.conditions):
            values, ties = zip(*(self._judge(trial, number, repeat) for repeat in range(configs.seeds)), strict=True)
            trial.by_condition.append(float(np.mean(values)))
            tie_breaks += ties
        trial.tie_breaks = np.mean(tie_breaks, axis=0).tolist()
        trial.state, trial.value = "finished", float(np.mean(trial.by_condition))

    def _judge(self, trial: Trial, condition: int, repeat: int) -> tuple[float, list[float]]:
        """The value and the tie breaks of one run."""
        objective, is_first = self.objective, condition == repeat == 0
        plan = make_plan(self.conditions[condition].job(trial.values, repeat))
        if is_first and trial.values and objective.may_prune and plan.actor_keys:
            plan.cache = _PruningCache(plan.settings.output_root, plan.actor_keys[0], objective, self.search)
        result, timesteps = self._run(trial, condition, repeat, plan), plan.settings.train.timesteps
        by_key = read_curves(RunFolder(result.directory))
        curves = [by_key[key] for key in plan.actor_keys if key in by_key]
        if is_first and curves:
            trial.stages = objective.stages(curves[0], timesteps, has_ended=True)
        return objective.value(plan, result), objective.tie_breaks(result, curves, timesteps)

    def _run(self, trial: Trial, condition: int, repeat: int, plan: Plan) -> Result:
        seeds, has_conditions = self.conditions[condition].seeds, len(self.conditions) > 1
        folder = trial.folder(self.search) / (f"condition-{condition}" if has_conditions else "") / f"seed-{repeat}"
        with contextlib.suppress(UserError):
            summary = Summary.read(folder)
            if summary.status == "finished" and summary.upload == "complete":  # The search was killed after this run.
                return Result.of(folder, summary)
        # MLflow's run list shows only the start of a name, so a trial's runs are numbered there.
        number = f"{trial.number}.{condition * seeds + repeat}" if has_conditions or seeds > 1 else trial.number
        place = run_list_labels([each.condition.name for each in self.conditions])[condition] * has_conditions
        name = " ".join(filter(None, [f"trial {number}:", place, trial.label, f"seed {repeat}" * (seeds > 1)]))
        shared = SharedRecordings(self.search / _RECORDINGS_FOLDER)
        return Job(plan, RunFolder(folder), name, self.parent_run_id, shared=shared).execute()


def _finished_trials(search: Path) -> list[Trial]:
    return [trial for trial in read_trials(search) if trial.state == "finished"]
