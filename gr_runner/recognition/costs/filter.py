"""The hidden Markov model of an actor behind `inverse_planning`, and its forward filter over the legs of a path.

The hidden state has three parts: the goal, the actor's manner on the current leg, and its temper.

    manner   direct    follows a shortest path, with small errors of heading
             noisy     follows a shortest path, with large errors
             astray    heads anywhere, as in a warm-up or a detour
    temper   steady    seldom changes its manner, and never its goal
             fickle    often changes its manner, and sometimes its goal

What is observed of a leg is its heading error θ from a shortest path to each goal. θ has a von Mises distribution,
whose concentration κ depends on the manner.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import i0e

from gr_runner.recognition.costs.legs import Leg, ViewEnd

_FICKLE = 1
_LEAST_WEIGHT = 1e-300


@dataclass(frozen=True)
class Constants:
    """Lengths are in usual legs, and rates are per usual leg. `benchmarks/fit_inverse_planning.py` fits them all."""

    direct_concentration: float = 19.0  # κ of the direct manner.
    noisy_concentration: float = 1.8  # κ of the noisy manner. The astray manner has κ = 0.
    evidence_per_leg: float = 0.79  # The power of a leg's likelihood. It is below 1, since errors are correlated.
    longest_leg: float = 2.0  # A longer leg, across a gap in the view, counts as this long.
    noisy_odds: float = 1.3  # The odds of noisy against direct, whenever a manner is drawn.
    astray_odds: float = 0.044  # The odds of astray against direct.
    first_astray_odds: float = 0.28  # The same odds at the start, where warm-ups and detours are.
    fickle_odds: float = 3.5  # The odds of fickle against steady.
    steady_rate: float = 0.03  # How often a steady actor draws a new manner.
    fickle_rate: float = 0.06  # How often a fickle actor does.
    change_of_mind_rate: float = 0.2  # How often a fickle actor draws a new goal.
    nearness: float = 1.4  # The chance that a view is cut at a given point falls with this power of the whole length.
    whole_odds: float = 0.16  # The odds that a view without gaps ends because its episode does.
    gaps_whole_odds: float = 13.0  # The same odds for a view with gaps.
    arrival_spacings: float = 0.91  # How far from its goal such a view ends, in mean distances between its points.
    arrival_legs: float = 0.27  # An addition to that distance, since tracks stop a little short.
    surprise: float = 0.013  # The share of belief that stays spread evenly, in case of a turn that is yet to come.


class Filter:
    """A belief is an array (views, tempers, manners, goals), which sums to 1 for each view."""

    def __init__(self, constants: Constants) -> None:
        self._constants = c = constants
        self._concentrations = np.array([c.direct_concentration, c.noisy_concentration, 0])[:, None]
        self._log_peaks = -np.log(i0e(self._concentrations))
        self._manners = _shares([1, c.noisy_odds, c.astray_odds])[:, None]
        self._rates = np.array([c.steady_rate, c.fickle_rate])[:, None, None]
        self._first = np.outer(_shares([1, c.fickle_odds]), _shares([1, c.noisy_odds, c.first_astray_odds]))

    def first_belief(self, views: int, goals: int) -> np.ndarray:
        return np.tile(self._first[None, :, :, None] / goals, (views, 1, 1, goals))

    def after(self, belief: np.ndarray, leg: Leg) -> np.ndarray:
        """The belief after one more leg: the transition of the hidden state, and then the leg's likelihood."""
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

    def posterior(self, belief: np.ndarray, end: ViewEnd) -> np.ndarray:
        """Returns (views, goals): the belief after the unfinished leg, times the likelihood that the view ends here.

        A view is either cut short, which is likelier at a given point of a short path than of a long one, or ends
        because the actor is about to arrive. Both favour the nearer of two goals on one path.
        """
        c, by_the_path = self._constants, self.after(belief, end.leg).sum(axis=(1, 2))
        walked = 1 + end.walked[:, None]
        cut_short = (walked / (walked + end.remaining)) ** c.nearness / walked
        arrival_scale = c.arrival_spacings * end.unseen[:, None] + c.arrival_legs
        whole_odds = np.where(end.has_gaps, c.gaps_whole_odds, c.whole_odds)[:, None]
        arrives = whole_odds * np.exp(-end.remaining / arrival_scale) / arrival_scale
        weights = by_the_path * (cut_short + arrives) * end.is_possible
        evenly = end.is_possible / end.is_possible.sum(axis=1, keepdims=True)
        weights += _LEAST_WEIGHT * evenly
        return (1 - c.surprise) * weights / weights.sum(axis=1, keepdims=True) + c.surprise * evenly


def _shares(odds: list[float]) -> np.ndarray:
    return np.array(odds) / sum(odds)
