"""The model of an actor behind `inverse_planning`, as a forward filter over the legs of its path.

What is hidden is the goal, the actor's temper, and its manner on the current leg:

    manner   direct    heads along a shortest way, with small errors
             noisy     the same, with large ones
             astray    heads anywhere, as in a warm-up or a detour
    temper   steady    seldom changes its manner, and never its goal
             fickle    often changes its manner, and sometimes its goal
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import i0e

from gr_runner.recognition.costs.legs import Ending, Leg

_FICKLE = 1
_LEAST_WEIGHT = 1e-300


@dataclass(frozen=True)
class Constants:
    """Rates are for each leg. `benchmarks/fit_inverse_planning.py` fits them all by maximum likelihood."""

    direct_concentration: float = 19.0
    """Of a von Mises distribution of the heading error."""
    noisy_concentration: float = 1.8
    evidence_per_leg: float = 0.79
    """Below 1, since the errors of successive legs are not independent."""
    longest_leg: float = 2.0
    """A longer one, across a gap in the view, is no more evidence than this."""
    noisy_odds: float = 1.3
    """Against direct, whenever a manner is drawn; likewise the next."""
    astray_odds: float = 0.044
    first_astray_odds: float = 0.28
    """At the start, where warm-ups and detours are."""
    fickle_odds: float = 3.5
    steady_rate: float = 0.03
    """Of drawing a manner anew; likewise the next."""
    fickle_rate: float = 0.06
    change_of_mind_rate: float = 0.2
    nearness: float = 1.4
    """A view ends at a given point of a long episode less often than of a short one: by the length to this power."""
    whole_odds: float = 0.16
    """That a view without gaps ends because its episode does; likewise the next, for one with gaps."""
    gaps_whole_odds: float = 13.0
    arrival_spacings: float = 0.91
    """How far from its goal such a view ends, in mean lengths between two of its points."""
    arrival_legs: float = 0.27
    """And beyond that, since tracks stop a little short."""
    surprise: float = 0.013
    """The share of belief that stays spread evenly, for a turn that is yet to come."""


class Filter:
    """A belief is (rows, tempers, manners, goals), and sums to 1 in each row."""

    def __init__(self, constants: Constants) -> None:
        self._constants = c = constants
        self._concentrations = np.array([c.direct_concentration, c.noisy_concentration, 0])[:, None]
        self._log_peaks = -np.log(i0e(self._concentrations))
        self._manners = _shares([1, c.noisy_odds, c.astray_odds])[:, None]
        self._rates = np.array([c.steady_rate, c.fickle_rate])[:, None, None]
        self._first = np.outer(_shares([1, c.fickle_odds]), _shares([1, c.noisy_odds, c.first_astray_odds]))

    def first_belief(self, rows: int, goals: int) -> np.ndarray:
        return np.tile(self._first[None, :, :, None] / goals, (rows, 1, 1, goals))

    def after(self, belief: np.ndarray, leg: Leg) -> np.ndarray:
        c, size = self._constants, leg.size[:, None, None, None]

        # The actor may draw a new manner, and a fickle one a new goal.
        redrawn = belief.sum(axis=2, keepdims=True) * self._manners
        belief = redrawn + (belief - redrawn) * np.exp(-self._rates * size)
        any_goal = belief[:, _FICKLE].mean(axis=2, keepdims=True)
        belief[:, _FICKLE] = any_goal + (belief[:, _FICKLE] - any_goal) * np.exp(-c.change_of_mind_rate * size[:, 0])

        # A heading error θ wastes 1 − cos θ of a leg, so von Mises' density is exp(−κ waste) / (exp(−κ) I₀(κ)).
        weight = c.evidence_per_leg * np.minimum(size[:, 0], c.longest_leg)
        belief *= np.exp(weight * (self._log_peaks - self._concentrations * leg.waste[:, None]))[:, None]
        return belief / belief.sum(axis=(1, 2, 3), keepdims=True)

    def posterior(self, belief: np.ndarray, ending: Ending) -> np.ndarray:
        """(rows, goals): with the open leg, and with the chance that a view toward each goal would end here."""
        c, by_the_path = self._constants, self.after(belief, ending.leg).sum(axis=(1, 2))
        walked = 1 + ending.walked[:, None]
        cut_short = (walked / (walked + ending.left)) ** c.nearness / walked
        near = c.arrival_spacings * ending.unseen[:, None] + c.arrival_legs
        whole_odds = np.where(ending.has_gaps, c.gaps_whole_odds, c.whole_odds)[:, None]
        weights = by_the_path * (cut_short + whole_odds * np.exp(-ending.left / near) / near) * ending.may_be_meant
        evenly = ending.may_be_meant / ending.may_be_meant.sum(axis=1, keepdims=True)
        weights += _LEAST_WEIGHT * evenly
        return (1 - c.surprise) * weights / weights.sum(axis=1, keepdims=True) + c.surprise * evenly


def _shares(odds: list[float]) -> np.ndarray:
    return np.array(odds) / sum(odds)
