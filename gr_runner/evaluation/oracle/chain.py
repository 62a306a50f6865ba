"""The likelihood of views where states are finitely many, by a dynamic programme over states and steps."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from gr_runner.evaluation.oracle.grids import LAVA, Grid
from gr_runner.types import Observation, state_parts


class Chain:
    """The episodes toward one goal, as a Markov chain. An episode is kept if the run would record it."""

    def __init__(
        self, grid: Grid, chances: np.ndarray, warmup_steps: int, limit: int, keeps_failures: bool, sensor_noise: float
    ) -> None:
        """`chances` are those of the actions after the warm-up, and `limit` is the step limit."""
        self._grid, self._chances, self._limit, self._sensor_noise = grid, chances, limit, sensor_noise
        self._warmup_steps, self._keeps_failures = min(warmup_steps, limit), keeps_failures
        self._uniform = np.full(chances.shape, 1 / chances.shape[1])
        is_fatal = grid.successors == LAVA
        arrives = grid.is_goal[grid.successors] & ~is_fatal
        self._continues, self._finishes = ~(arrives | is_fatal), arrives | (is_fatal & keeps_failures)
        self._kept = np.zeros((limit + 1, len(chances)))
        """The chance that an episode will be kept, by the number of its next step and its state."""
        for step in reversed(range(limit)):
            outlook = self._ends_at(step) + self._continues * self._kept[step + 1][grid.successors]
            self._kept[step] = (self._chances_at(step) * outlook).sum(axis=1)

    def _chances_at(self, step: int) -> np.ndarray:
        return self._uniform if step < self._warmup_steps else self._chances

    def _ends_at(self, step: int) -> np.ndarray:
        """(states, actions): whether the action ends an episode that is kept."""
        return self._finishes | (self._keeps_failures and step == self._limit - 1)

    def likelihoods(self, views: Sequence[Observation], horizon: int) -> tuple[np.ndarray, np.ndarray]:
        """See `Episodes.likelihoods`. A view's belief over the states is rescaled at every step, against underflow."""
        count, grid = len(views), self._grid
        stops = np.array([max(view.steps[-1] + 1, min(self._warmup_steps, horizon)) for view in views])
        seen_at = np.full((count, horizon), -1)  # Indices into the views' concatenated steps.
        steps = np.concatenate([view.steps for view in views])
        seen_at[np.arange(count).repeat([len(view) for view in views]), steps] = np.arange(len(steps))
        readings = [state_parts(view.states)["observation"] for view in views if view.states is not None]
        actions = [view.actions for view in views if view.actions is not None]
        evidence = [np.concatenate(channel) if channel else None for channel in (readings, actions)]

        ends, continues, log_scales = np.zeros((3, count, horizon))
        belief = csr_array(np.ones((count, 1))) @ csr_array(grid.start_chances[None])
        final, log_scale = csr_array(belief.shape), np.full(count, -np.log(grid.start_chances @ self._kept[0]))
        for step in range(stops.max()):
            entries = belief.tocoo()
            rows, states = entries.row, entries.col
            flow = entries.data[:, None] * self._chances_at(step)[states]
            is_seen = seen_at[rows, step] >= 0
            flow[is_seen] *= self._agreement(states[is_seen], seen_at[rows[is_seen], step], *evidence)
            totals = np.bincount(rows, flow.sum(axis=1), count)
            totals = np.where(totals > 0, totals, 1)
            flow, log_scale = flow / totals[rows, None], log_scale + np.log(totals)
            log_scales[:, step:] = log_scale[:, None]
            ends[:, step] = np.bincount(rows, (flow * self._ends_at(step)[states]).sum(axis=1), count)
            entry, action = np.nonzero(flow * self._continues[states])
            belief = csr_array(
                (flow[entry, action], (rows[entry], grid.successors[states[entry], action])), final.shape
            )
            continues[:, step] = belief @ self._kept[step + 1]
            if (is_done := (stops == step + 1)[:, None]).any():
                final, belief = final + belief * is_done, belief * ~is_done
                belief.eliminate_zeros()
        self._add_later_ends(ends, final, stops)
        return np.log(ends) + log_scales, np.log(continues) + log_scales

    def _agreement(
        self, states: np.ndarray, seen: np.ndarray, readings: np.ndarray | None, actions: np.ndarray | None
    ) -> np.ndarray:
        """(states, actions): the likelihood of the steps `seen`, but for a factor that all states and goals share."""
        agreement = np.ones((len(states), self._chances.shape[1]))
        if readings is not None:
            errors = ((readings[seen] - self._grid.readings[states]) ** 2).sum(axis=1, keepdims=True)
            agreement *= np.exp(-errors / (2 * self._sensor_noise**2)) if self._sensor_noise else errors == 0
        if actions is not None:
            agreement *= actions[seen, None] == np.arange(agreement.shape[1])
        return agreement

    def _add_later_ends(self, ends: np.ndarray, beliefs: csr_array, stops: np.ndarray) -> None:
        """After the view and the warm-up, the chance to end depends only on the state and the steps in between."""
        states, actions = np.nonzero(self._continues)
        edges = (states, self._grid.successors[states, actions])
        moves = csr_array((self._chances[states, actions], edges), (len(self._chances),) * 2)
        # One column is for an ordinary step, and one for the step at the limit.
        ending = np.stack([(self._chances * self._ends_at(step)).sum(axis=1) for step in (-1, self._limit - 1)], axis=1)
        for delay in range(ends.shape[1] - stops.min()):
            rows = np.flatnonzero(stops + delay < ends.shape[1])
            steps = stops[rows] + delay
            ends[rows, steps] = (beliefs @ ending)[rows, (steps == self._limit - 1).astype(int)]
            ending = moves @ ending
