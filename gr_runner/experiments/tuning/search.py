"""A search: it is checked first, and then runs trials under one parent run in MLflow until enough have ended."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hydra.types import RunMode

from gr_runner.config.base import validate
from gr_runner.config.composing.composer import Composer, explained
from gr_runner.config.schema import StatedSeed
from gr_runner.errors import ConfigError, Killed, describe
from gr_runner.experiments.runs.plan import Plan, make_plan
from gr_runner.experiments.runs.process import sigterm_raises
from gr_runner.experiments.tuning.best_file import require_unedited, write_best
from gr_runner.experiments.tuning.checks import can_run_defaults, check_search
from gr_runner.experiments.tuning.objective import Objective
from gr_runner.experiments.tuning.overlap import PathOverlap, has_untrained_actor, measure_overlap
from gr_runner.experiments.tuning.space import SearchSpace
from gr_runner.experiments.tuning.study import suggest
from gr_runner.experiments.tuning.trial import FORMAT_VERSION, SEARCH_FILE, Trial, read_trials
from gr_runner.experiments.tuning.trial_configs import TrialConfigs
from gr_runner.experiments.tuning.trial_runner import TrialRunner
from gr_runner.experiments.tuning.workers import Workers
from gr_runner.storage.layout import SEARCH_LOCK_FILE, SEARCHES_FOLDER
from gr_runner.storage.record import config_digest
from gr_runner.storage.summary import SUMMARY_FILE, Summary
from gr_runner.storage.tracking.mlflow_run import ORIGIN_TAG, MlflowRun
from gr_runner.storage.tracking.tracker import Tracker
from gr_runner.tools import console, seeding
from gr_runner.tools.files import json_digest, read_versioned_json, require_writable, sole_use, write_json
from gr_runner.tools.secrets import masked, masked_values

_NAME_DIGITS = 8
_SEEDS_FOR_AGENTS = 3  # With one seed, the winner is often a lucky run of values that usually fail.
_DIED_TWICE = "Its process died twice with no error message, from a crash, SIGKILL or a lack of memory."


@dataclass(frozen=True)
class SearchOptions:
    """The flags of `gr-runner tune` that change the value of a trial."""

    seeds: int | None = None
    metric: str | None = None
    direction: str | None = None
    prunes: bool = True


@dataclass(frozen=True)
class SearchResult:
    trials: list[Trial]
    ranked: list[Trial]
    """The finished trials, the best first."""
    run_id: str
    overrides: list[str] | None
    """The overrides of the command that uses the file of best values, if there is such a command."""


class Search:
    """A checked search. The same arguments give the same folder, so that a later command continues it."""

    def __init__(self, composer: Composer, overrides: Sequence[str], options: SearchOptions) -> None:
        self.space = space = SearchSpace.read(composer, overrides)
        config = composer.compose_typed(space.fixed)
        if config.hydra.mode == RunMode.MULTIRUN:
            raise ConfigError("This experiment is a sweep, and a search is of one job. Type that job's overrides.")
        with explained():
            seed, self.dry_run = validate(StatedSeed, {"seed": config.seed}).seed, config.dry_run is True
        single_attempt = space.tunes_agent and not (options.metric or "").startswith("recognition/")
        seeds = options.seeds or (_SEEDS_FOR_AGENTS if space.tunes_agent else 1)
        configs = TrialConfigs(composer, space.fixed, seed, seeds, single_attempt)
        self.configs, self._valid_values, plan = check_search(space, configs)
        objective = Objective.of(plan, space.tunes_agent, options.metric, options.direction)
        self.objective = dataclasses.replace(objective, may_prune=objective.may_prune and options.prunes)
        self.store, self._settings, self.warnings = plan.store, plan.settings, plan.warnings

        self._identity = self._identify(plan)
        name = self._identity[:_NAME_DIGITS]
        self.directory = self.store.output_root / SEARCHES_FOLDER / name
        self.config_dir = Path(composer.config_dir) if composer.config_dir else self.directory
        self.best_file = self.config_dir / "experiment" / f"tuned_{name}.yaml"
        self._refuse_outdated_trials(plan)

    def _identify(self, plan: Plan) -> str:
        """A digest of all that decides a trial's value, so that trials from before and after an edit never mix."""
        models = [*plan.actor_keys, *(spec.key for spec in plan.recognizer_specs)]
        inputs = [config_digest(plan.job.values), models, plan.identity.given]
        space = {key: repr(values) for key, values in self.space.distributions.items()}
        return json_digest([inputs, space, self.configs.seeds, dataclasses.asdict(self.objective)])

    def _refuse_outdated_trials(self, plan: Plan) -> None:
        """Check the files that the user's code opened. They are known only after a trial, so the digest lacks them."""
        for path in sorted(self.directory.glob(f"*/seed-*/{SUMMARY_FILE}")):
            made_by = Summary.read(path.parent).made_by
            if made_by and (changed := plan.identity.changed_files(made_by["opened"])):
                raise ConfigError(
                    f"{changed[0]} has changed since the earlier trials of this search read it, so new trials could "
                    f"not be compared with those. Restore the file, or move {self.directory} away to start afresh."
                )

    def path_overlap(self) -> PathOverlap | None:
        """For a recognizer's search on new episodes. None for any other, and if a dry run would have to train."""
        if self.space.tunes_agent or self.configs.data.get("path"):
            return None
        later = make_plan(self.configs.later_job(self._valid_values))
        trials = [make_plan(self.configs.job(self._valid_values, repeat)) for repeat in range(self.configs.seeds)]
        if self.dry_run and any(map(has_untrained_actor, [later, *trials])):
            return None
        return measure_overlap(trials, later)

    def execute(self, count: int, workers: int, on_end: Callable[[Trial], None]) -> SearchResult:
        """Run trials until `count` have ended, counting those of earlier commands. `on_end` is shown each."""
        require_writable(self.directory, "output_root")
        require_writable(self.config_dir, "--config-dir")
        require_unedited(self.best_file)
        lock = sole_use(self.directory / SEARCH_LOCK_FILE, f"This search is running already, in {self.directory}.")
        with lock, sigterm_raises(), self._parent_run() as (run, tracker):
            # A composer sets its process up when it is first used, so workers get a new one.
            composer = Composer.of(self.configs.composer.config_dir, self.configs.composer.trusts_code)
            configs = dataclasses.replace(self.configs, composer=composer)
            runner = TrialRunner(configs, self.objective, self.directory, run.run_id)
            for trial in read_trials(self.directory):
                _log(tracker, trial)  # MLflow may lack the last ones before a kill.
            with contextlib.closing(Workers(workers, runner)) as pool:
                for trial in self._run_trials(pool, count):
                    _log(tracker, trial)
                    on_end(trial)
            return self._conclude(run, tracker)

    def _run_trials(self, pool: Workers, count: int) -> Iterator[Trial]:
        """Keep the workers busy, and yield each trial as it ends. One whose worker dies gets a second try."""
        trials = {trial.number: trial for trial in read_trials(self.directory)}
        waiting = [number for number in range(count) if number not in trials or trials[number].state == "pending"]
        died: set[int] = set()
        while waiting or pool.is_busy:
            if waiting and pool.has_room:
                number = waiting.pop(0)
                if trial := trials.get(number) or self._draw(number, list(trials.values())):
                    trials[number] = trial
                    pool.start(number)
                else:
                    waiting = [number for number in waiting if number in trials]
                continue
            number = pool.next_ended()
            trial = trials[number] = Trial.read(self.directory, number)
            if trial.state == "pending" and number not in died:
                died.add(number)
                waiting.insert(0, number)
                continue
            if trial.state == "pending":
                trial.state, trial.reason = "failed", _DIED_TWICE
                trial.write(self.directory)
            yield trial

    def _draw(self, number: int, trials: list[Trial]) -> Trial | None:
        """Choose and store the next trial's values. Returns None once every combination has been tried."""
        if number == 0 and can_run_defaults(self.configs):
            trial = Trial(number, {})
        else:
            others = [trial for trial in trials if trial.state != "finished"]
            seed = seeding.derive(self.configs.seed, "sampler", number)
            if (values := suggest(self.space, self.objective.ranked(trials), others, seed)) is None:
                return None
            trial = Trial(number, values)
        trial.write(self.directory)
        return trial

    @contextlib.contextmanager
    def _parent_run(self) -> Iterator[tuple[MlflowRun, Tracker]]:
        """The search's run in MLflow, which is reopened when the search is continued."""
        self.store.check()
        path, tracking = self.directory / SEARCH_FILE, self._settings.tracking
        earlier = read_versioned_json(path, FORMAT_VERSION).get("mlflow_run_id") if path.is_file() else None
        run = MlflowRun(self.store, tracking.experiment, self.directory)
        if earlier is not None and run.resume(earlier, self._identity):
            run.reopen()
        else:
            run.create(tracking.run_name or f"tune: {', '.join(self.space.typed)}", {ORIGIN_TAG: self._identity})
        facts = {
            "searched": masked_values(self.space.typed),
            "overrides": [masked(override) for override in self.space.fixed],
            "objective": str(self.objective),
            "judged_on": str(self.configs),
        }
        write_json(path, {"format_version": FORMAT_VERSION, **facts, "mlflow_run_id": run.run_id})
        tracker = Tracker(lambda message: console.warn(masked(message)))
        tracker.add(run)
        tracker.log_config(facts)
        try:
            yield run, tracker
        except BaseException as error:
            stopped = isinstance(error, KeyboardInterrupt | Killed)
            tracker.close(*(("killed", None) if stopped else ("failed", masked(describe(error)))))
            raise

    def _conclude(self, run: MlflowRun, tracker: Tracker) -> SearchResult:
        trials = [trial for trial in read_trials(self.directory) if trial.state != "pending"]
        ranked = self.objective.ranked(trials)
        tracker.attempt(run, run.close_dead_runs)
        if not ranked:
            tracker.close("failed", "No trial finished.")
            return SearchResult(trials, ranked, run.run_id, None)
        best = ranked[0]
        remark = f"Trial {best.number} had {self.objective} of {len(trials)} trials: {best.value:.4g}."
        overrides = write_best(self.best_file, self.configs, best.values, remark)
        tracker.log_scalars({"tune/best": best.value or 0.0}, step=len(trials))
        tracker.log_file(self.best_file, "experiment")
        tracker.close("finished", None)
        return SearchResult(trials, ranked, run.run_id, overrides)


def _log(tracker: Tracker, trial: Trial) -> None:
    if trial.value is not None:
        tracker.log_scalars({"tune/value": trial.value}, step=trial.number)
