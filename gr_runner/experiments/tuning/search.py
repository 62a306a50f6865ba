"""A search: it is checked first, and then runs trials under one parent run in MLflow until enough have ended."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gr_runner.agents.training import distributed
from gr_runner.config.composing.composer import Composer
from gr_runner.errors import ConfigError, UserError
from gr_runner.experiments.printing import short_path
from gr_runner.experiments.runs.plan import Plan
from gr_runner.experiments.sweeps.parent import ParentRun
from gr_runner.experiments.tuning.best_file import BestFile
from gr_runner.experiments.tuning.checks import can_run_defaults, check_search, plans_of_options
from gr_runner.experiments.tuning.conditions import experiment_to_tune
from gr_runner.experiments.tuning.objective import Objective
from gr_runner.experiments.tuning.overlap import check_overlap, refuse_scored_elsewhere
from gr_runner.experiments.tuning.result import SearchResult
from gr_runner.experiments.tuning.space import SearchSpace
from gr_runner.experiments.tuning.study import suggest
from gr_runner.experiments.tuning.trial import BEST_FILE, FORMAT_VERSION, SEARCH_FILE, Trial, read_trials
from gr_runner.experiments.tuning.trial_configs import TrialConfigs
from gr_runner.experiments.tuning.trial_runner import TrialRunner
from gr_runner.experiments.tuning.workers import Workers
from gr_runner.storage.layout import SEARCH_LOCK_FILE, SEARCHES_FOLDER
from gr_runner.storage.record import config_digest
from gr_runner.storage.summary import SUMMARY_FILE, Summary
from gr_runner.storage.tracking.mlflow_run import ORIGIN_TAG, MlflowRun
from gr_runner.tools import seeding
from gr_runner.tools.files import json_digest, read_versioned_json, require_writable, sole_use, write_json
from gr_runner.tools.secrets import masked, masked_values
from gr_runner.types import Json

_LIMITS = {"trials": (1, 100_000), "workers": (0, 1024), "seeds": (1, 1000)}
_NAME_DIGITS = 8
_SEEDS_FOR_AGENTS = 3  # With one seed, the winner is often a lucky run of values that usually fail.
_DIED_TWICE = "Its process died twice with no error message, from a crash, SIGKILL or a lack of memory."


@dataclass(frozen=True)
class SearchOptions:
    """The flags of `gr-runner tune`."""

    trials: int = 20
    workers: int = 1
    seeds: int | None = None
    metric: str | None = None
    direction: str | None = None
    prunes: bool = True

    def __post_init__(self) -> None:
        for name, (least, most) in _LIMITS.items():
            if (given := getattr(self, name)) is not None and not (isinstance(given, int) and least <= given <= most):
                raise ConfigError(f"--{name} {given}: give a whole number from {least} to {most:,}.")
        if self.direction not in (None, "maximize", "minimize"):
            raise ConfigError(f"--direction {self.direction}: give maximize or minimize.")


class Search:
    """A checked search. The same arguments give the same folder, so that a later command continues it."""

    def __init__(self, composer: Composer, overrides: Sequence[str], options: SearchOptions) -> None:
        if distributed.process_count() > 1:
            raise ConfigError("torchrun trains one agent over several processes. For a search, use --workers N.")
        self.composer, self.options = composer, options
        self.space = space = SearchSpace.read(composer, overrides)
        self.experiment = experiment = experiment_to_tune(composer, space)
        single_attempt = space.tunes_agent and not (options.metric or "").startswith("recognition/")
        seeds = options.seeds or (_SEEDS_FOR_AGENTS if space.tunes_agent else 1)
        conditions = [
            TrialConfigs(composer, condition, experiment.fixed, experiment.seed, seeds, single_attempt)
            for condition in experiment.tuned
        ]
        self.conditions, self._valid_values, plans = check_search(space, conditions)
        refuse_scored_elsewhere(self.conditions, self._valid_values, plans)
        objective = Objective.common(plans, space.tunes_agent, options.metric, options.direction)
        self.objective = dataclasses.replace(objective, may_prune=objective.may_prune and options.prunes)
        self.store, self._tracking = plans[0].store, plans[0].settings.tracking
        self.warnings = list(dict.fromkeys(warning for plan in plans for warning in plan.warnings))

        self._identity = self._identify([*plans, *plans_of_options(space, self.conditions[0], self._valid_values)])
        name = self._identity[:_NAME_DIGITS]
        self.directory = self.store.output_root / SEARCHES_FOLDER / name
        self.config_dir = Path(composer.config_dir) if composer.config_dir else self.directory
        self.best_file = BestFile(self.config_dir / BEST_FILE.format(name), composer, space, experiment)
        self._refuse_outdated_trials(plans[0])

    @property
    def judged_on(self) -> str:
        return " or ".join(dict.fromkeys(map(str, self.conditions)))

    def _identify(self, plans: Sequence[Plan]) -> str:
        """A digest of all that decides a trial's value, so that trials from before and after an edit never mix."""
        inputs = [
            [
                config_digest(plan.job.values),
                plan.actor_keys,
                [s.key for s in plan.recognizer_specs],
                plan.identity.given,
            ]
            for plan in plans
        ]
        space = {key: repr(values) for key, values in self.space.distributions.items()}
        return json_digest([inputs, space, self.conditions[0].seeds, dataclasses.asdict(self.objective)])

    def _refuse_outdated_trials(self, plan: Plan) -> None:
        """Check the files that the user's code opened. They are known only after a trial, so the digest lacks them."""
        for path in sorted(self.directory.glob(f"**/seed-*/{SUMMARY_FILE}")):
            made_by = Summary.read(path.parent).made_by
            if made_by and (changed := plan.identity.changed_files(made_by["opened"])):
                raise ConfigError(
                    f"{changed[0]} has changed since the earlier trials of this search read it, so new trials could "
                    f"not be compared with those. Restore the file, or move {self.directory} away to start afresh."
                )

    def check_overlaps(self) -> None:
        """For a recognizer's search on new episodes. This records them, and trains their actors unless in a dry run."""
        for configs in self.conditions:
            if not self.space.tunes_agent and not configs.data.get("path"):
                with configs.condition.named_in_errors():
                    check_overlap(configs, self._valid_values, may_train=not self.experiment.dry_run)

    def execute(self, on_end: Callable[[Trial], None]) -> SearchResult:
        """Run trials until enough have ended, counting those of earlier commands. `on_end` is shown each."""
        require_writable(self.directory, "output_root")
        require_writable(self.config_dir, "--config-dir")
        self.best_file.require_unedited()
        lock = sole_use(self.directory / SEARCH_LOCK_FILE, f"This search is running already, in {self.directory}.")
        with lock, (parent := self._start_parent()).closed_if_stopped():
            composer = self.composer.afresh()  # A composer sets its process up when it is first used.
            conditions = [dataclasses.replace(configs, composer=composer) for configs in self.conditions]
            runner = TrialRunner(conditions, self.objective, self.directory, parent.run.run_id)
            # Earlier trials are logged again, since a killed search may not have sent its last ones to MLflow.
            for trial in read_trials(self.directory):
                _log(parent, trial)
            with contextlib.closing(Workers(self.options.workers, runner)) as pool:
                for trial in self._run_trials(pool, self.options.trials):
                    _log(parent, trial)
                    on_end(trial)
            return self._conclude(parent)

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
        if number == 0 and can_run_defaults(self.conditions):
            trial = Trial(number, {})
        else:
            others = [trial for trial in trials if trial.state != "finished"]
            seed = seeding.derive(self.experiment.seed, "sampler", number)
            if (values := suggest(self.space, self.objective.ranked(trials), others, seed)) is None:
                return None
            trial = Trial(number, values)
        trial.write(self.directory)
        return trial

    def _start_parent(self) -> ParentRun:
        """The search's run in MLflow, which is reopened when the search is continued."""
        self.store.check()
        tracking, earlier = self._tracking, self._stored().get("mlflow_run_id")
        run = MlflowRun(self.store, tracking.experiment, self.directory)
        if earlier is not None and run.resume(earlier, self._identity):
            run.reopen()
        else:
            keys = ", ".join(key.rpartition(".")[2] for key in self.space.searched)
            run.create(tracking.run_name or f"tune: {keys}", {ORIGIN_TAG: self._identity})
        facts = {
            "searched": masked_values(self.space.searched),
            "overrides": [masked(override) for override in (*self.space.fixed, *self.space.lists)],
            "objective": str(self.objective),
            "judged_on": self.judged_on,
            "conditions": [condition.name for condition in self.experiment.tuned],
        }
        self._store(**facts, options=dataclasses.asdict(self.options), mlflow_run_id=run.run_id)
        return ParentRun(run, facts)

    def _conclude(self, parent: ParentRun) -> SearchResult:
        trials = [trial for trial in read_trials(self.directory) if trial.state != "pending"]
        parent.attempt(parent.run, parent.run.close_dead_runs)
        if not (ranked := self.objective.ranked(trials)):
            raise UserError(
                f"No trial finished. The first failed with: {trials[0].reason}\n"
                f"Once that is mended, delete {short_path(self.directory)} to run these trials again."
            )
        best = ranked[0]
        remark = f"Trial {best.number} had {self.objective} of {len(trials)} trials: {best.value:.4g}."
        overrides = self.best_file.write(best.values, remark)
        self._store(best_trials=sorted({*self._stored().get("best_trials", []), best.number}))
        parent.log_scalars({"tune/best": best.value or 0.0}, step=len(trials))
        parent.log_file(self.best_file.path, "experiment")
        parent.close("finished", None)
        return SearchResult(trials, ranked, parent.run.run_id, overrides)

    def _stored(self) -> Json:
        path = self.directory / SEARCH_FILE
        return read_versioned_json(path, FORMAT_VERSION) if path.is_file() else {"format_version": FORMAT_VERSION}

    def _store(self, **facts: object) -> None:
        write_json(self.directory / SEARCH_FILE, self._stored() | facts)


def _log(parent: ParentRun, trial: Trial) -> None:
    if trial.value is not None:
        parent.log_scalars({"tune/value": trial.value}, step=trial.number)
