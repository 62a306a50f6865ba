"""Searching for the best values of keys from Python."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gr_runner.api.arguments import AnyPath, api_call, composer_of, with_objects, with_values
from gr_runner.config.composing.overrides import key_of, parsed_override
from gr_runner.config.sections import flatten
from gr_runner.errors import UserError
from gr_runner.recognition.base import Recognizer
from gr_runner.report.rendering.notebook import NotebookOutput
from gr_runner.tools.console import counted
from gr_runner.types import Json

if TYPE_CHECKING:  # Optuna and pandas are slow to import, and a plain run needs neither.
    import pandas as pd

    from gr_runner.experiments.tuning.result import SearchResult
    from gr_runner.experiments.tuning.search import Search
    from gr_runner.experiments.tuning.trial import Trial


class Tuned:
    """What `gr_runner.tune` returns.

    Attributes:
        values: The best value of each searched key.
        overrides: The same as words of the command line. Empty if no trial beat the defaults.
        recognizer: A copy of the object that was given, with those values. None if none was given.
        experiment: The overrides that run the whole experiment, with those values in the tuned jobs alone.
        config_dir: The folder that `experiment` needs as `config_dir`.
        trials: A row for each trial: its values, its `state`, and its `value`, which is the mean of its conditions'.
        directory: The search's folder.
    """

    def __init__(self, search: "Search", outcome: "SearchResult", recognizer: Recognizer | None) -> None:
        self._search, self._outcome, best = search, outcome, outcome.ranked[0]
        self.directory, self.config_dir, self.experiment = search.directory, search.config_dir, outcome.overrides
        self.overrides = best.overrides
        self.values = self._values_of(best)
        self.trials = self._frame()
        self.recognizer: Any = None
        if recognizer is not None:
            (given,) = search.composer.objects.values()
            typed = {key_of(each).strip() for each in (*search.experiment.fixed, *best.overrides)}
            names = {key.split(".")[1] for key in typed if key.startswith("recognizer.")} & set(given.parameters)
            config = search.conditions[0].later_job(best.values).values["recognizer"]
            self.recognizer = with_values(recognizer, {name: config[name] for name in sorted(names)})

    def _values_of(self, trial: "Trial") -> Json:
        """A default is left out if the config does not hold it, or if it differs between conditions."""
        if trial.values:
            return {key_of(each): parsed_override(each).value() for each in trial.overrides}
        first, *others = (flatten(configs.later_job({}).values) for configs in self._search.conditions)
        keys = [key for key in self._search.space.searched if key in first]
        return {key: first[key] for key in keys if all(other.get(key) == first[key] for other in others)}

    def _frame(self) -> "pd.DataFrame":
        import pandas as pd

        names = [configs.condition.name for configs in self._search.conditions]
        names = names if len(names) > 1 else []
        rows = [
            vars(trial)
            | {"trial": trial.number}
            | self._values_of(trial)
            | dict(zip(names, trial.by_condition, strict=False))
            for trial in self._outcome.trials
        ]
        return pd.DataFrame(rows, columns=["trial", *self._search.space.searched, "state", "value", *names, "reason"])

    def __repr__(self) -> str:
        return f"<Tuned: {self._outcome.ranked[0].label}, in {self.directory}>"

    def _repr_html_(self) -> str:
        search, outcome = self._search, self._outcome
        among = f"{counted(len(outcome.trials), 'trial')} in {counted(len(search.conditions), 'condition')}"
        notes = [f"It had {search.objective} of {among}, on {search.judged_on}.", outcome.caveat]
        if failed := [trial for trial in outcome.trials if trial.state == "failed"]:
            notes.append(f"{counted(len(failed), 'trial')} failed. The column `reason` of `.trials` says why.")
        header = ["trial", search.objective.metric, "values"]
        return NotebookOutput(f"Best: {outcome.ranked[0].label}", notes, header, outcome.leaders).html()


def tune(
    overrides: Sequence[str],
    config_dir: AnyPath | None = None,
    trust_code: bool = False,
    *,
    recognizer: Recognizer | None = None,
    trials: int = 20,
    workers: int = 0,
    seeds: int | None = None,
    metric: str | None = None,
    direction: str | None = None,
    pruning: bool = True,
    quiet: bool = False,
) -> Tuned | None:
    """Finds one setting for all the conditions of an experiment, as `gr-runner tune` does.

    Args:
        overrides: Those of a run or a sweep, and the keys to search, such as `recognizer.k=interval(0,1)`.
        config_dir: A folder with your own config files and classes.
        trust_code: Whether code that the folder in `data.path` holds or names may run.
        recognizer: An object to tune. The arguments of its constructor are its keys. The object stays as it is.
        trials: How many in all. A larger number continues an earlier search.
        workers: Trials at once, in other processes. A script then needs `if __name__ == "__main__":`.
        seeds, metric, direction, pruning: As the command's flags.
        quiet: Whether to print nothing.

    Returns:
        The best values and all trials, or None after a dry run.

    Example:
        >>> study = ["env=minigrid_lava,minigrid_crossing", "actor=planner", "seed=0,1,2"]
        >>> tuned = gr_runner.tune([*study, "recognizer.k=interval(0.1,10)"], recognizer=Mine(), trials=10)
        >>> gr_runner.sweep([*study, "recognizer=mirroring"], recognizer=tuned.recognizer)
    """
    from gr_runner.experiments.tuning.running import run_search
    from gr_runner.experiments.tuning.search import Search, SearchOptions

    with api_call(quiet):
        options = SearchOptions(trials, workers, seeds, metric, direction, pruning)
        composer = composer_of(config_dir, trust_code, recognizer)
        if recognizer is not None and not hasattr(recognizer, "score"):
            raise UserError("`tune` takes one object as recognizer=. Call it once for each.")
        search = Search(composer, with_objects(composer, overrides, multirun=True), options)
        outcome = run_search(search)
        return None if outcome is None else Tuned(search, outcome, recognizer)
