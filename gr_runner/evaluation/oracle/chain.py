"""The likelihood of views where states are finitely many, by a dynamic programme over states and steps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gr_runner.evaluation.oracle.grids import LAVA, Grid
from gr_runner.types import Observation, state_parts

_UNSEEN = -1


class _Phase(NamedTuple):
    """The steps of the noise's warm-up, in which actions are uniformly random, or the steps after it."""

    chances: np.ndarray  # (states, actions): the chance that each action is executed in each state.
    moves: csr_array  # (states, states): the chance of each next state, with the episode going on.
    finishing: np.ndarray  # (states,): the chance that the next step ends an episode that is kept.


class Chain:
    """The episodes toward one goal, as a Markov chain. An episode is kept if the run would record it."""

    def __init__(
        self, grid: Grid, chances: np.ndarray, warmup_steps: int, limit: int, keeps_failures: bool, sensor_noise: float
    ) -> None:
        """`chances` are those of the actions after the warm-up, and `limit` is the step limit."""
        self._grid, self._warmup_steps, self._limit, self._sensor_noise = grid, warmup_steps, limit, sensor_noise
        is_fatal = grid.successors == LAVA
        arrives = grid.is_goal[grid.successors] & ~is_fatal
        self._continues, self._ends_kept = ~(arrives | is_fatal), arrives | (is_fatal & keeps_failures)
        self._warmup, self._later = self._phase(np.full_like(chances, 1 / chances.shape[1])), self._phase(chances)
        self._kept = np.full((limit + 1, len(chances)), float(keeps_failures))
        """The chance that an episode will be kept, as (steps taken so far, states)."""
        for step in reversed(range(limit)):
            phase = self._phase_at(step)
            self._kept[step] = phase.finishing + phase.moves @ self._kept[step + 1]

    def _phase(self, chances: np.ndarray) -> _Phase:
        states, actions = np.nonzero(self._continues)
        edges = (states, self._grid.successors[states, actions])
        moves = csr_array((chances[states, actions], edges), (len(chances),) * 2)
        return _Phase(chances, moves, (chances * self._ends_kept).sum(axis=1))

    def _phase_at(self, step: int) -> _Phase:
        return self._warmup if step < self._warmup_steps else self._later

    def likelihoods(self, views: Sequence[Observation], horizon: int) -> tuple[np.ndarray, np.ndarray]:
        """See `Episodes.likelihoods`. A view's belief over the states is rescaled at every step, against underflow."""
        count, start = len(views), self._grid.start_chances
        # A view is filtered up to its last step, and at least through the warm-up.
        stops = np.array([max(view.steps[-1] + 1, min(self._warmup_steps, horizon)) for view in views])
        readings = np.full((count, horizon, self._grid.readings.shape[1]), np.nan)
        actions = np.full((count, horizon), _UNSEEN)
        for row, view in enumerate(views):
            readings[row, view.steps] = np.nan if view.states is None else state_parts(view.states)["observation"]
            actions[row, view.steps] = _UNSEEN if view.actions is None else view.actions

        ends, continues, log_factors = np.zeros((3, count, horizon))
        belief, at_stops = csr_array(np.ones((count, 1))) @ csr_array(start[None]), csr_array((count, len(start)))
        for step in range(stops.max()):
            phase = self._phase_at(step)
            belief, ends[:, step], totals = self._advance(belief, phase, readings[:, step], actions[:, step])
            continues[:, step], log_factors[:, step] = belief @ self._kept[step + 1], np.log(totals)
            if (is_done := (stops == step + 1)[:, None]).any():
                at_stops, belief = at_stops + belief * is_done, (belief * ~is_done).tocsr()
        self._add_later_steps(ends, continues, at_stops, stops)
        if horizon == self._limit:  # An episode that would continue is cut off.
            ends[:, -1], continues[:, -1] = ends[:, -1] + continues[:, -1], 0
        log_scales = log_factors.cumsum(axis=1) - np.log(start @ self._kept[0])
        return np.log(ends) + log_scales, np.log(continues) + log_scales

    def _advance(
        self, belief: csr_array, phase: _Phase, readings: np.ndarray, actions: np.ndarray
    ) -> tuple[csr_array, np.ndarray, np.ndarray]:
        """For each view: the belief after one more step, the chance to end with it, and the normaliser of both."""
        rows, states, weights = belief.tocoo().row, belief.indices, belief.data.copy()
        is_state_seen, is_action_seen = ~np.isnan(readings[:, 0])[rows], (actions != _UNSEEN)[rows]
        errors = ((readings[rows[is_state_seen]] - self._grid.readings[states[is_state_seen]]) ** 2).sum(axis=1)
        weights[is_state_seen] *= np.exp(-errors / (2 * self._sensor_noise**2)) if self._sensor_noise else errors == 0
        weights[is_action_seen] *= phase.chances[states[is_action_seen], actions[rows[is_action_seen]]]
        totals = np.bincount(rows, weights, len(actions))
        totals = np.where(totals > 0, totals, 1)

        without_action = csr_array((weights * ~is_action_seen / totals[rows], states, belief.indptr), belief.shape)
        rows, states, weights = (each[is_action_seen] for each in (rows, states, weights / totals[rows]))
        taken = (states, actions[rows])
        ends = without_action @ phase.finishing + np.bincount(rows, weights * self._ends_kept[taken], len(actions))
        # A move into lava has the weight 0 here, so any state may stand in for its successor.
        with_action = (weights * self._continues[taken], (rows, self._grid.successors[taken].clip(0)))
        return without_action @ phase.moves + csr_array(with_action, belief.shape), ends, totals

    def _add_later_steps(self, ends: np.ndarray, continues: np.ndarray, beliefs: csr_array, stops: np.ndarray) -> None:
        """Fills in the steps from each view's stop on, at which nothing is observed and the warm-up is over.

        `outlook` has each state's chance to end `delay` steps later, and to be cut off by the step limit then. The
        second column is read only at the step limit.
        """
        outlook = np.stack([self._later.finishing, self._later.moves @ self._kept[-1]], axis=1)
        for delay in range(ends.shape[1] - stops.min()):
            rows = np.flatnonzero(stops + delay < ends.shape[1])
            ends[rows, stops[rows] + delay], continues[rows, stops[rows] + delay] = (beliefs @ outlook)[rows].T
            outlook = self._later.moves @ outlook
