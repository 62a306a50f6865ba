"""Episodes as the observer sees them, of which only so many are kept in memory."""

import functools
from collections import OrderedDict
from collections.abc import Callable

import numpy as np

from gr_runner.data.observer.observer import Observer
from gr_runner.types import Observation, States, part_of, state_parts

_BYTES_OF_A_PICTURE = 2**12
_ROOM_FOR_PICTURES = 2**24
_ROOM_FOR_VECTORS = 2**28  # A score's last digit may depend on its batch, so ordinary data are not split.


def size_of(view: Observation) -> int:
    """In bytes."""
    states = () if view.states is None else state_parts(view.states).values()
    return sum(array.nbytes for array in (*states, view.actions, view.steps, view.times) if array is not None)


class ViewCache:
    """The episodes that were used last. Any other is read again, and is seen just as before."""

    def __init__(self, observer: Observer, watch: Callable[[int], Observation]) -> None:
        self._observer, self._watch = observer, watch
        self._kept: OrderedDict[int, Observation] = OrderedDict()
        self._kept_bytes = 0
        self._last_view: tuple[int, np.ndarray, Observation] | None = None
        first = watch(0)
        self.step_bytes = size_of(first) // len(first)
        self.max_bytes = _ROOM_FOR_PICTURES if self.step_bytes >= _BYTES_OF_A_PICTURE else _ROOM_FOR_VECTORS
        """The bytes that episodes may take, and as many for views of them."""

    def full_view(self, episode: int) -> Observation:
        if episode not in self._kept:
            self.keep(episode, self._watch(episode))
        self._kept.move_to_end(episode)
        return self._kept[episode]

    def keep(self, episode: int, whole: Observation) -> None:
        """A copy, since a slice would keep all of its row group."""
        self._kept[episode] = part_of(whole, np.arange(len(whole)))
        self._kept_bytes += size_of(whole)
        while self._kept_bytes > self.max_bytes and len(self._kept) > 1:
            self._kept_bytes -= size_of(self._kept.popitem(last=False)[1])

    def view(self, episode: int, steps: np.ndarray) -> Observation:
        return self._observer.cut(self.full_view(episode), steps)

    def unread_view(self, episode: int, steps: np.ndarray) -> Observation:
        """One that holds no states, and reads them whenever they are asked for."""
        whole = self.full_view(episode)
        rest = self._observer.cut(Observation(None, whole.actions, whole.steps, whole.times), steps)
        view = _UnreadView(None, rest.actions, rest.steps, rest.times)
        del vars(view)["states"]
        vars(view)["_read"] = functools.partial(self._states, episode, steps)
        return view

    def _states(self, episode: int, steps: np.ndarray) -> States | None:
        """The last are kept, for a loop over `view.states[step]`."""
        last = self._last_view
        if last is None or last[0] != episode or last[1] is not steps:
            self._last_view = last = episode, steps, self.view(episode, steps)
        return last[2].states


class _UnreadView(Observation):
    def __getattr__(self, name: str) -> object:
        if name != "states":
            raise AttributeError(f"'Observation' object has no attribute '{name}'")
        return vars(self)["_read"]()

    def __reduce__(self) -> tuple[type[Observation], tuple[object, ...]]:
        """A copy or a pickle holds its states."""
        return Observation, (self.states, self.actions, self.steps, self.times)
