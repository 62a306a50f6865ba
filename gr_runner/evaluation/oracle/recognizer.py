"""Turns the likelihoods of views under each goal into posteriors, allowing for the steps that the observer keeps."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Protocol

import numpy as np

from gr_runner.config.base import Settings
from gr_runner.config.fractions import Rounding, kept_count
from gr_runner.config.observing import ObserveSettings
from gr_runner.config.views import STEPS_MODE
from gr_runner.errors import ConfigError
from gr_runner.evaluation.problem import Queries
from gr_runner.recognition.base import Context
from gr_runner.recognition.candidates import sorted_positions
from gr_runner.types import Goal, Observation

_NUMBERS_PER_BATCH = 2**21  # Views × the larger of the number of states and the step limit.

Views = Sequence[Observation]


class Episodes(Protocol):
    """The distribution of a run's episodes toward one goal."""

    def likelihoods(self, views: Views, horizon: int) -> tuple[np.ndarray, np.ndarray]:
        """Two arrays of (views, steps up to `horizon`). They hold logs, up to a constant that all goals share.

        The first has the probability that an episode shows what the view holds up to a step, and ends with that step.
        The second has the probability that it shows the same and continues. Callers may use the second only up to the
        view's last step.
        """


class Oracle(Settings):
    """A run calls `tell` with the episodes' true distribution. The prior is uniform, as the run's goals are."""

    name: str = "oracle"
    gives_probabilities: ClassVar = True
    reads: ClassVar = ("states", "actions", "simulator")

    _episodes: Mapping[Goal, Episodes] = {}

    def tell(self, episodes: Mapping[Goal, Episodes], states: int, limit: int) -> None:
        self._episodes, self._limit = episodes, limit
        self._batch_size = max(1, _NUMBERS_PER_BATCH // max(states, limit))

    def learn_domain(self, context: Context, goals: Sequence[Goal]) -> None:
        if not self._episodes:
            raise ConfigError(
                f"recognizer={self.name} is told the actor by the run that records the episodes, so it cannot be "
                "loaded, saved or checked by itself. Use it in a run, or choose another recognizer."
            )
        self._observe = context.observe

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        self._goals = goals

    def score(self, observations: Views) -> np.ndarray:
        return self.score_steps(observations)[np.cumsum([len(view) for view in observations]) - 1]

    def score_steps(self, observations: Views) -> np.ndarray:
        """The posterior after each step of gapless prefixes, given that the episode has lasted so long."""
        return self._posteriors(observations, self._at_each_step)

    def answer(self, queries: Queries, goals: Sequence[Goal]) -> np.ndarray:
        """The posterior for each query, which also counts the chance that the observer keeps just those steps.

        Views by steps and views by fractions are two protocols with separate metrics, so each is answered as if the run
        had no other. Within a protocol, the oracle is not told the mode or the size that a view came from.
        """
        scores = np.empty((len(queries), len(goals)))
        is_by_steps = np.array([mode == STEPS_MODE for mode, _ in queries.kinds])
        for rows, views in queries.views():
            for of_protocol, log_likelihoods in ((is_by_steps, self._by_steps), (~is_by_steps, self._by_fractions)):
                if chosen := np.flatnonzero(of_protocol[rows]).tolist():
                    scores[rows[chosen]] = self._posteriors([views[index] for index in chosen], log_likelihoods)
        return scores[:, sorted_positions(goals)]

    def _posteriors(self, views: Views, log_likelihoods: Callable[[Views], np.ndarray]) -> np.ndarray:
        from scipy.special import softmax  # Every job imports this module, and most never need SciPy.

        batches = (views[start : start + self._batch_size] for start in range(0, len(views), self._batch_size))
        with np.errstate(divide="ignore"):  # What cannot happen has the log likelihood -inf.
            logs = np.hstack([log_likelihoods(batch) for batch in batches]).T
        if not np.isfinite(logs.max(axis=1)).all():
            raise RuntimeError("The oracle finds a view impossible under every goal, so its model of the run is wrong.")
        return softmax(logs, axis=1)

    def _likelihoods(self, views: Views, horizon: int) -> np.ndarray:
        """`Episodes.likelihoods` for all goals, as (2, goals, views, steps)."""
        return np.stack([self._episodes[goal].likelihoods(views, horizon) for goal in self._goals], axis=1)

    def _at_each_step(self, views: Views) -> np.ndarray:
        counts = np.array([len(view) for view in views])
        return np.logaddexp(*self._likelihoods(views, counts.max()))[:, np.arange(counts.max()) < counts[:, None]]

    def _by_steps(self, views: Views) -> np.ndarray:
        """An episode that ends with the view is seen whole under every larger number of steps, too."""
        counts, sizes = np.array([len(view) for view in views]), np.array(self._observe.steps)[:, None]
        ends, continues = self._likelihoods(views, counts.max())[..., np.arange(len(views)), counts - 1]
        return np.logaddexp(ends + np.log((sizes >= counts).sum(0)), continues + np.log((sizes == counts).sum(0)))

    def _by_fractions(self, views: Views) -> np.ndarray:
        log_chances = _fraction_chances(views, self._observe, self._limit)
        return np.logaddexp.reduce(self._likelihoods(views, log_chances.shape[1])[0] + log_chances, axis=-1)


def _fraction_chances(views: Sequence[Observation], observe: ObserveSettings, limit: int) -> np.ndarray:
    """The log chance that the observer keeps just a view's steps, as (views, episode lengths from 1 to the longest)."""
    counts = _kept_counts(tuple(observe.fractions), observe.rounding, limit)
    chances = np.array([_log_chances(view.steps, counts, observe.modes) for view in views])
    for row, view in enumerate(views):
        if observe.known_start and len(view) > 1:  # The mode may have selected only the steps after the start.
            chances[row] = np.logaddexp(chances[row], _log_chances(view.steps[1:], counts, observe.modes))
    return chances[:, : np.flatnonzero(np.isfinite(chances).any(axis=0))[-1] + 1]


@functools.lru_cache(maxsize=1)
def _kept_counts(fractions: tuple[float, ...], rounding: Rounding, limit: int) -> np.ndarray:
    """(fractions, lengths from 1): the number of steps that a view keeps."""
    return np.array([[kept_count(each, length, rounding) for length in range(1, limit + 1)] for each in fractions])


def _log_chances(steps: np.ndarray, counts: np.ndarray, modes: Sequence[str]) -> np.ndarray:
    from scipy.special import gammaln

    count, lengths = len(steps), np.arange(1, counts.shape[1] + 1)
    fractions = (counts == count).sum(axis=0) * (lengths > steps[-1])
    hidden, by_mode = np.maximum(lengths - count, 0), []
    if "subset" in modes:
        by_mode.append(gammaln(count + 1) + gammaln(hidden + 1) - gammaln(lengths + 1))
    if "window" in modes and steps[-1] - steps[0] == count - 1:
        by_mode.append(-np.log(hidden + 1))
    if steps[-1] == count - 1:
        by_mode += [np.zeros(len(lengths)) for mode in modes if mode in ("prefix", "given")]
    return np.log(fractions) + np.logaddexp.reduce(by_mode)
