"""Runs a search, and prints its plan, its progress and the command that uses its result."""

import shlex
from collections import Counter

from gr_runner.errors import shortened
from gr_runner.experiments.printing import print_mlflow_hint, short_path
from gr_runner.experiments.tuning.result import SearchResult
from gr_runner.experiments.tuning.search import Search
from gr_runner.experiments.tuning.trial import Trial, read_trials
from gr_runner.storage.tracking.run_names import run_list_labels
from gr_runner.tools import console
from gr_runner.tools.progress import Progress, in_notebook
from gr_runner.tools.secrets import masked

_LONGEST_LINE = 200


def run_search(search: Search) -> SearchResult | None:
    """Returns None after a dry run."""
    for warning in search.warnings:
        console.warn(warning)
    search.check_overlaps()
    ended, wanted = sum(trial.state != "pending" for trial in read_trials(search.directory)), search.options.trials
    _print_plan(search, ended)
    if search.experiment.dry_run:
        return None
    with Progress(desc="Tuning", total=max(ended, wanted), initial=ended, unit="trial") as bar:
        outcome = search.execute(lambda trial: _show(trial, bar))
        bar.total = bar.n  # There may be fewer combinations than trials.
    if not in_notebook():  # There, the returned result displays itself.
        _print_outcome(search, outcome)
    return outcome


def _print_plan(search: Search, ended: int) -> None:
    experiment, names = search.experiment, [condition.name for condition in search.experiment.tuned]
    console.say(f"Searching {', '.join(search.space.searched)}\nfor {search.objective}, on {search.judged_on}.")
    if len(names) > 1:
        listed = shortened("; ".join(run_list_labels(names)), _LONGEST_LINE)
        console.say(f"A trial's value is the mean over {len(names)} conditions: {listed}.")
    if experiment.method:
        others = console.counted(len(experiment.conditions) - len(names), "other condition")
        console.say(f"Only {search.space.group}={experiment.method} is tuned. The search leaves {others} unchanged.")
    earlier = f", with {ended} ended already" if ended else ""
    console.say(f"{console.counted(search.options.trials, 'trial')}{earlier}.\n")


def _show(trial: Trial, bar: Progress) -> None:
    bar.update()
    if not in_notebook():
        result = trial.state if trial.value is None else f"{trial.value:.4g}"
        with bar.external_write_mode():
            console.say(f"trial {trial.number:<3} {result:>9}  {trial.label}")
            if trial.state == "failed":
                console.say(" " * 21 + shortened(str(trial.reason).partition("\n")[0], _LONGEST_LINE))


def _print_outcome(search: Search, outcome: SearchResult) -> None:
    console.say(f"\n{console.table(['trial', search.objective.metric, 'values'], outcome.leaders)}\n")
    states = ", ".join(f"{count} {state}" for state, count in Counter(t.state for t in outcome.trials).items())
    is_exhausted = len(outcome.trials) < search.options.trials
    console.say(f"Trials: {states}.{' Every combination has been tried.' * is_exhausted}\n{outcome.caveat}")
    console.say(f"\nBest:    {short_path(search.best_file.path)}\nTrials:  {short_path(search.directory)}")
    print_mlflow_hint(search.store, outcome.run_id)
    if search.composer.objects:  # A recognizer that was passed from Python has no command line to print.
        return
    space, overrides = search.space, outcome.overrides
    if overrides is None:
        console.warn("An experiment file cannot express all these overrides, so the command lists them.")
        overrides = [*map(masked, [*space.fixed, *space.lists]), *outcome.ranked[0].overrides]
    flags = ["-m"] * search.experiment.is_sweep + ["--trust-code"] * search.composer.trusts_code
    words = ["gr-runner", "--config-dir", short_path(search.config_dir), *flags, *overrides]
    console.say(f"\nRun it with:\n  {shlex.join(words)}")
