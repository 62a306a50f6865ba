"""Describes a view, and each candidate as seen from the view, for `ranker`.

An episode's *way* is the farthest that it gets from its start. Lengths are in units of the training episodes' median
way, and times in units of their median duration, so the features depend neither on units nor on the sampling rate.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gr_runner.envs.domain import Domain
from gr_runner.recognition.costs.distances import GoalDistances
from gr_runner.recognition.supervised.features import Standardiser, StepTable
from gr_runner.types import Observation, join_states

_LAGS = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, np.inf)  # The moves that are described began so long before a view's end.
_FINE = 0.03  # Lengths are compressed from about here up, so that a near miss shows beside a far candidate.
_STILL = 0.003  # A shorter move is mostly jitter, and its direction is given less weight.
_FARTHEST = 100  # Stands for any greater distance, as that to a goal without a path.
_LEAST_TICK = 1e-6  # The clock advances by at least this from point to point.
_LEAST_BELIEF = 1e-4


class Points(NamedTuple):
    """The concatenated points of some views."""

    poses: np.ndarray
    positions: np.ndarray
    clock: np.ndarray  # It rises through all the views, so only differences within one have a meaning.
    table: StepTable


class Features(NamedTuple):
    of_views: np.ndarray  # (views, features)
    of_candidates: np.ndarray  # (views, candidates, features). The first is the log of the filter's belief.


class Describer:
    """Without `uses_pace`, the length of the path so far takes the place of time."""

    def __init__(
        self,
        domain: Domain,
        standardiser: Standardiser,
        distances: GoalDistances,
        episodes: Sequence[Observation],
        uses_pace: bool,
    ) -> None:
        self._domain, self._standardiser, self._distances, self._uses_pace = domain, standardiser, distances, uses_pace
        paths = [domain.position(join_states([episode.states])) for episode in episodes]
        self._centre = np.concatenate(paths).mean(axis=0)
        self._way = _usual([np.linalg.norm(path - path[0], axis=1).max() for path in paths])
        self._steps = _usual([len(episode) - 1 for episode in episodes])
        times = [episode.times for episode in episodes if episode.times is not None]
        self._duration = _usual([np.ptp(each) for each in times]) if len(times) == len(episodes) else None

    def points(self, views: Sequence[Observation]) -> Points:
        states, table = join_states([view.states for view in views]), self._standardiser.table(views)
        positions = (self._domain.position(states) - self._centre) / self._way
        if self._uses_pace:
            ticks = np.diff(np.concatenate([self._times(view) for view in views]), prepend=0)
        else:
            ticks = _lengths(np.diff(positions, axis=0, prepend=0))
        ticks[table.starts] = 0
        return Points(self._domain.poses(states), positions, np.cumsum(ticks.clip(_LEAST_TICK)), table)

    def _times(self, view: Observation) -> np.ndarray:
        """A view without times, as online, is taken to be sampled at the training episodes' usual rate."""
        return view.steps / self._steps if view.times is None or self._duration is None else view.times / self._duration

    def features(self, points: Points, lasts: np.ndarray, beliefs: np.ndarray) -> Features:
        """Describes the prefixes that end at the rows `lasts`. `beliefs` has the filter's posterior for each."""
        firsts, here = points.table.firsts[lasts], points.positions[lasts]
        clock, steps = points.clock, points.table.steps
        places = (self._distances.places - self._centre) / self._way
        offsets = places - here[:, None]
        straight, remaining = _lengths(offsets), self._remaining(points, lasts)
        nearest = remaining.min(axis=1, keepdims=True)
        directions = offsets / (straight[..., None] + _STILL)
        of_views = [here, points.positions[firsts], points.table.extras[lasts], _compressed(nearest)]
        of_views += [_compressed(clock[lasts] - clock[firsts]), steps[firsts] > 0]
        of_views.append(np.log((steps[lasts] - steps[firsts] + 1) / (lasts - firsts + 1)))  # For gaps.
        of_candidates = [np.log(beliefs + _LEAST_BELIEF), _compressed(remaining), _compressed(remaining - nearest)]
        of_candidates += [_compressed(self._remaining(points, firsts)), *np.moveaxis(directions, -1, 0)]
        bounded_places = places.T / (1 + _lengths(places))
        of_candidates += [np.broadcast_to(coordinate, remaining.shape) for coordinate in bounded_places]
        for lag in _LAGS:
            began = np.maximum(clock[lasts] - lag, clock[firsts])
            before = np.searchsorted(clock, began, side="right") - 1
            after = np.minimum(before + 1, lasts)
            share = ((began - clock[before]) / np.maximum(clock[after] - clock[before], _LEAST_TICK))[:, None]
            move = here - (1 - share) * points.positions[before] - share * points.positions[after]
            gain = (1 - share) * self._remaining(points, before) + share * self._remaining(points, after) - remaining
            length = _lengths(move)[:, None]
            heading = move / (length + _STILL)
            along = np.einsum("vcd,vd->vc", offsets, heading)
            of_views += [heading, _compressed(length)]
            of_candidates.append((gain / (length + _STILL)).clip(-2, 2))
            of_candidates.append(_compressed(np.sqrt((straight**2 - along**2).clip(0))))
            of_candidates.append(_compressed(along))
        return Features(np.column_stack(of_views), np.stack(of_candidates, axis=-1))

    def _remaining(self, points: Points, rows: np.ndarray) -> np.ndarray:
        """The length of a shortest path from each of these points to each candidate."""
        return self._distances.from_points(points.poses[rows], np.zeros(len(rows), bool)) / self._way


def _usual(sizes: Sequence[float]) -> float:
    return float(np.median([size for size in sizes if size > 0] or [1]))


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...d,...d->...", vectors, vectors))


def _compressed(lengths: np.ndarray) -> np.ndarray:
    return np.arcsinh(lengths.clip(-_FARTHEST, _FARTHEST) / _FINE)
