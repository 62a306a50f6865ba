"""How a search ended, in the terms that a terminal and a notebook both show."""

from dataclasses import dataclass

from gr_runner.experiments.tuning.trial import Trial

_BEST_SHOWN = 5


@dataclass(frozen=True)
class SearchResult:
    trials: list[Trial]
    ranked: list[Trial]
    """The finished trials, the best first."""
    run_id: str
    overrides: list[str] | None
    """The overrides of the command that uses the file of best values, if there is such a command."""

    @property
    def leaders(self) -> list[list[str]]:
        """The number, value and label of the best trials, and of the one that has the defaults."""
        shown = [trial for place, trial in enumerate(self.ranked) if place < _BEST_SHOWN or not trial.values]
        return [[str(trial.number), f"{trial.value:.4g}", trial.label] for trial in shown]

    @property
    def caveat(self) -> str:
        best, drawn = self.ranked[0], [trial for trial in self.ranked if trial.values]
        if len(drawn) > 1 and all((t.value, t.tie_breaks) == (best.value, best.tie_breaks) for t in self.ranked):
            return "All trials did exactly alike, so these keys may have no effect here."
        if not best.values:
            return "No trial beat the defaults."
        return "The best of many is partly luck. Measure it with a run, which has other seeds."
