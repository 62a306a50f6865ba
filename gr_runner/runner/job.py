"""One job from start to end: its folder, its tracking, and a truthful status however it ends."""

import contextlib
import importlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml
from filelock import FileLock, Timeout

from gr_runner.agents.store.shelf import ModelRecord
from gr_runner.config.composer import BUILT_IN
from gr_runner.errors import ConfigError, Killed, describe
from gr_runner.records import layout
from gr_runner.records.layout import RunFolder
from gr_runner.records.record import RECORD_FILE
from gr_runner.records.summary import FORMAT_VERSION, Summary
from gr_runner.runner.plan import Plan
from gr_runner.runner.process import one_thread, sigterm_raises
from gr_runner.runner.recording import AGENT_SECTIONS
from gr_runner.tools import console
from gr_runner.tools.files import require_writable, write_json
from gr_runner.tools.versions import run_versions
from gr_runner.tracking import mirrors
from gr_runner.tracking.provenance import git_state
from gr_runner.tracking.store import import_mlflow, without_password
from gr_runner.tracking.tracker import MlflowRun, Tracker
from gr_runner.types import Json, goal_of, goal_slug


@dataclass(frozen=True)
class Result:
    """What `gr_runner.run` returns."""

    directory: Path
    status: str
    metrics: dict[str, float]
    models: list[ModelRecord]
    mlflow_run_id: str | None
    dataset_digest: str | None
    seconds: dict[str, float]

    @classmethod
    def of(cls, directory: Path, summary: Summary) -> "Result":
        models = [ModelRecord(m["key"], Path(m["path"]), m["timesteps"], m["source"]) for m in summary.models]
        return cls(
            directory,
            summary.status,
            summary.metrics,
            models,
            summary.mlflow_run_id,
            summary.dataset_digest,
            summary.seconds,
        )


class Job:
    def __init__(
        self, plan: Plan, folder: RunFolder, name: str | None = None, parent_run_id: str | None = None
    ) -> None:
        self.plan, self.folder, self.directory, self._parent_run_id = plan, folder, folder.path, parent_run_id
        trains = plan.agents is not None and not plan.agents.loaded
        self.summary = Summary(name=name or plan.name, recipe=plan.settings.recipe if trains else None)
        self._tracker = Tracker(self.summary.warn)

    def execute(self, tracked: bool = True) -> Result:
        """Raises whatever ended the run early, after recording it."""
        require_writable(self.plan.settings.output_root, "output_root")
        require_writable(self.directory, "hydra.run.dir")
        with self._sole_owner(), sigterm_raises():
            earlier = self._clear_folder()
            record = self._write_record()
            self.summary.write(self.directory)
            try:
                if tracked:
                    self._start_tracking(record, earlier)
                with console.silenced():
                    run_module = importlib.import_module("gr_runner.runner.run")
                with one_thread():
                    run_module.Run(self.plan, self.folder, self.summary, self._tracker).execute()
            except BaseException as error:
                stopped = isinstance(error, KeyboardInterrupt | Killed) or _is_requeue(error)
                self.summary.status = "killed" if stopped else "failed"
                self.summary.error = "Stopped by a signal." if stopped else describe(error)
                raise
            else:
                self.summary.status = "finished"
            finally:
                self._finish()
        if tracked:
            self.plan.finished_index().add(self.directory)
        return Result.of(self.directory, self.summary)

    @contextlib.contextmanager
    def _sole_owner(self) -> Iterator[None]:
        try:
            lock = FileLock(self.directory / ".lock").acquire(timeout=0)
        except Timeout:
            raise ConfigError(f"Another job is running in {self.directory}. Give each its own hydra.run.dir.") from None
        with lock:
            yield

    def _clear_folder(self) -> Summary | None:
        """Returns the summary of the run that used it before."""
        earlier = None
        with contextlib.suppress(Exception):
            earlier = Summary.read_if_any(self.directory)
        if aside := self.folder.set_aside():
            console.say(f"The folder's earlier results were moved to {aside}.")
        return earlier

    def _write_record(self) -> Json:
        job, domain = self.plan.job, self.plan.domain
        tracking = {
            **job.values["tracking"],
            "uri": job.values["tracking"]["uri"] and without_password(self.plan.store.uri),
        }
        record = {
            "format_version": FORMAT_VERSION,
            "config": {**job.values, "tracking": tracking},
            "overrides": [override for override in job.overrides if "tracking.uri" not in override],
            "algorithm_named": job.algorithm_named,
            "config_dir": job.config_dir,
            "data_config_dir": job.data_config_dir,
            "env_option": job.env_option,
            "model_keys": self.plan.actor_keys,
            "versions": run_versions(domain.packages),
            "git": git_state(Path(job.config_dir or os.getcwd())) or git_state(BUILT_IN),
        }
        write_json(self.directory / RECORD_FILE, record)
        text = yaml.safe_dump(record["config"], sort_keys=False, allow_unicode=True, default_flow_style=None)
        (self.directory / layout.CONFIG_FILE).write_text(text, encoding="utf-8")
        return record

    def _start_tracking(self, record: Json, earlier: Summary | None) -> None:
        plan, tracking = self.plan, self.plan.settings.tracking
        tags = {f"version.{name}": version for name, version in record["versions"].items()}
        tags |= {f"mlflow.source.git.{name}": value for name, value in record["git"].items()}
        tags |= {"mlflow.parentRunId": self._parent_run_id} if self._parent_run_id else {}
        import_mlflow()
        started = time.perf_counter()
        mlflow_run = MlflowRun(plan.store, tracking.experiment, self.summary.name, self.directory, tags)
        if earlier and earlier.status == "running" and earlier.mlflow_run_id:
            mlflow_run.close_other(earlier.mlflow_run_id)  # Requeued, perhaps on another machine.
        self._tracker.add(mlflow_run)
        self.summary.mlflow_run_id = mlflow_run.run_id
        self.summary.write(self.directory)
        for mirror in tracking.mirrors:
            try:
                self._tracker.add(mirrors.open_mirror(mirror, self.directory, tracking.experiment, self.summary.name))
            except Exception as error:
                self.summary.warn(
                    f"The {mirror} mirror could not start ({describe(error)[:300]}). The run goes on without it."
                )
        self._tracker.seconds += time.perf_counter() - started
        self._tracker.log_config(_parameters(record["config"], plan))

    def _finish(self) -> None:
        summary, tracker = self.summary, self._tracker
        summary.write(self.directory)
        tracker.log_scalars(
            summary.metrics | {f"seconds/{phase}": s for phase, s in summary.seconds.items() if phase != "track"}
        )
        if summary.status != "killed":  # Whoever sent the signal will not wait for uploads.
            for name in layout.FOLDERS:
                tracker.log_files(self.directory / name, name)
            self._log_models()
        for name in layout.FILES:
            tracker.log_files(self.directory / name)
        tracker.close(summary.status, summary.error)
        summary.seconds["track"] = tracker.seconds
        summary.write(self.directory)

    def _log_models(self) -> None:
        loaded = self.plan.agents.loaded if self.plan.agents else {}
        for model in self.summary.models:
            goal = goal_of(model["goal"])
            destination = "model" if goal is None else f"model/{goal_slug(goal)}"
            files = loaded.get(self.plan.goals[0] if goal is None else goal)
            sources = [Path(model["path"])] if files is None or files.manifest is not None else files.paths
            for source in sources:
                self._tracker.log_files(source, destination)


def _is_requeue(error: BaseException) -> bool:
    """submitit leaves with sys.exit from its signal handler."""
    return isinstance(error, SystemExit) and "SUBMITIT_EXECUTOR" in os.environ and error.code == -1


def _parameters(config: Json, plan: Plan) -> Json:
    """The config without what did not act, since a parameter that is shown but unused would mislead."""
    unused, agents = {"pairs", "dry_run", "skip_finished"}, plan.agents
    if agents is None:
        unused |= set(AGENT_SECTIONS)
    elif agents.loaded:
        unused |= {"train", "curiosity", "guidance", "recipe", "dynamics"}
    elif not any(spec.uses_dynamics for spec in agents.specs.values()):
        unused.add("dynamics")
    if plan.stored is not None:
        unused |= {"rollout", "device", "threads"}
    if plan.recognition is None:
        unused.add("assume")
    parameters = {key: value for key, value in config.items() if key not in unused}
    env = {key: value for key, value in config["env"].items() if key != "tasks"}
    parameters["env"] = {**env, "goals": plan.goals, "kwargs": plan.domain.kwargs}
    if config["env"]["goals"] is not None:
        parameters["env"]["task"] = None
    if agents is not None and agents.loaded:
        parameters["algorithm"] = {"name": agents.algorithm}
    return parameters
