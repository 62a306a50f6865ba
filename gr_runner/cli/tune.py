"""`gr-runner tune`: a search, its progress, and the command that uses its result."""

import argparse
import shlex
from collections import Counter

from gr_runner.agents.training import distributed
from gr_runner.config.composing.composer import Composer
from gr_runner.errors import ConfigError, UserError, shortened
from gr_runner.experiments.printing import print_mlflow_hint, short_path
from gr_runner.experiments.tuning.search import Search, SearchOptions, SearchResult
from gr_runner.experiments.tuning.space import as_overrides
from gr_runner.experiments.tuning.trial import Trial, read_trials
from gr_runner.tools import console
from gr_runner.tools.secrets import masked

_LIMITS = {"trials": (1, 100_000), "workers": (0, 1024), "seeds": (1, 1000)}
_BEST_SHOWN = 5
_LONGEST_REASON = 200


def tune(arguments: argparse.Namespace) -> int:
    for name, (least, most) in _LIMITS.items():
        if (given := getattr(arguments, name)) is not None and not least <= given <= most:
            raise ConfigError(f"--{name} {given}: give a number from {least} to {most:,}.")
    if distributed.process_count() > 1:
        raise ConfigError("torchrun trains one agent over several processes. For a search, use --workers N instead.")
    options = SearchOptions(arguments.seeds, arguments.metric, arguments.direction, not arguments.no_pruning)
    composer = Composer.of(arguments.config_dir, arguments.trust_code)
    search = Search(composer, [*arguments.overrides, *arguments.further], options)
    for warning in search.warnings:
        console.warn(warning)
    repeats = search.path_overlap()
    ended = sum(trial.state != "pending" for trial in read_trials(search.directory))
    console.say(f"Searching {', '.join(search.space.typed)}\nfor {search.objective}, on {search.configs}.")
    if repeats and repeats.repeated:
        console.warn(f"{repeats}. On those paths, a later run's score is not independent of the search.")
    earlier = f", and {ended} have ended already" if ended else ""
    console.say(f"{console.counted(arguments.trials, 'trial')}{earlier}.\n")
    if search.dry_run:
        return 0

    outcome = search.execute(arguments.trials, arguments.workers, lambda trial: console.say(_line(trial)))
    if not outcome.ranked:
        raise UserError(
            f"No trial finished. The first failed with: {outcome.trials[0].reason}\n"
            f"Once that is mended, delete {short_path(search.directory)} to run these trials again."
        )
    _print_outcome(search, outcome, arguments.trials)
    return 0


def _line(trial: Trial) -> str:
    result = trial.state if trial.value is None else f"{trial.value:.4g}"
    reason = shortened((trial.reason or "").partition("\n")[0], _LONGEST_REASON)
    return f"trial {trial.number:<3} {result:>9}  {trial.label}" + f"\n{'':21}{reason}" * (trial.state == "failed")


def _print_outcome(search: Search, outcome: SearchResult, wanted: int) -> None:
    ranked, best = outcome.ranked, outcome.ranked[0]
    shown = [trial for place, trial in enumerate(ranked) if place < _BEST_SHOWN or not trial.values]
    rows = [[trial.number, f"{trial.value:.4g}", trial.label] for trial in shown]
    console.say(f"\n{console.table(['trial', search.objective.metric, 'values'], rows)}\n")
    states = ", ".join(f"{count} {state}" for state, count in Counter(t.state for t in outcome.trials).items())
    console.say(f"Trials: {states}.{' Every combination has been tried.' * (len(outcome.trials) < wanted)}")
    drawn = [trial for trial in ranked if trial.values]  # The trial without values has the defaults.
    if len(drawn) > 1 and all((trial.value, trial.tie_breaks) == (best.value, best.tie_breaks) for trial in ranked):
        console.warn("All trials did exactly alike, so these keys may have no effect here.")
    elif not best.values:
        console.say("No trial beat the defaults.")
    else:
        console.say("The best of many is partly luck. Measure it with a run, which has other seeds.")

    console.say(f"\nBest:    {short_path(search.best_file)}\nTrials:  {short_path(search.directory)}")
    print_mlflow_hint(search.store, outcome.run_id)
    if outcome.overrides is not None:
        words = ["--config-dir", short_path(search.config_dir), *outcome.overrides]
    else:
        console.warn("An experiment file cannot express all these overrides, so the command lists them.")
        words = [*map(masked, search.space.fixed), *as_overrides(best.values)]
        words += ["--config-dir", short_path(search.config_dir)] * (search.config_dir != search.directory)
    words += ["--trust-code"] * search.configs.composer.trusts_code
    console.say(f"\nRun it with:\n  gr-runner {shlex.join(words)}")
