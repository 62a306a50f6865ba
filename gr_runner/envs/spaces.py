"""Gymnasium spaces: storing them as JSON, taking them apart, and counting their categories from 0."""

import math
from collections.abc import Callable, Collection
from typing import Literal, NamedTuple

import numpy as np
from gymnasium import spaces

from gr_runner.errors import ConfigError
from gr_runner.types import Action, Json, States

Categorical = spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
Recordable = spaces.Box | Categorical
"""The spaces that an action, a state or one entry of a state may have."""


def space_to_json(space: spaces.Space) -> Json:
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "spaces": {key: space_to_json(part) for key, part in space.spaces.items()}}
    if isinstance(space, spaces.Box):
        bounds = {"low": _bound(space.low), "high": _bound(space.high)}
        return {"type": "Box", "shape": list(space.shape), "dtype": str(space.dtype), **bounds}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start), **_unusual_dtype(space)}
    if isinstance(space, spaces.MultiDiscrete):
        start = {"start": space.start.tolist()} if space.start.any() else {}
        return {"type": "MultiDiscrete", "nvec": space.nvec.tolist(), **start, **_unusual_dtype(space)}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "shape": list(space.shape)}
    raise ConfigError(f"The space {space} cannot be recorded, since it is not made of arrays.")


def _unusual_dtype(space: spaces.Space) -> Json:
    return {} if space.dtype == np.int64 else {"dtype": str(space.dtype)}


def _bound(values: np.ndarray) -> list[float | str]:
    """One value if all are equal. JSON has no infinity, so that is written as text."""
    flat = values.ravel()[:1] if np.all(values == values.flat[:1]) else values.ravel()
    return [value if np.isfinite(value) else str(value) for value in flat.tolist()]


def space_from_json(content: Json) -> spaces.Space:
    dtype = {"dtype": content["dtype"]} if "dtype" in content else {}
    match content["type"]:
        case "Dict":
            return spaces.Dict([(key, space_from_json(part)) for key, part in content["spaces"].items()])
        case "Box":
            low, high = (np.resize(np.array(content[end], **dtype), content["shape"]) for end in ("low", "high"))
            return spaces.Box(low, high, **dtype)
        case "Discrete":
            return spaces.Discrete(content["n"], start=content["start"], **dtype)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(content["nvec"], start=content.get("start"), **dtype)
        case _:
            shape = content["shape"]
            return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)


def parts_of(space: spaces.Space) -> dict[str, spaces.Space]:
    """A Dict's entries; any other space under the empty key."""
    return dict(space.spaces) if isinstance(space, spaces.Dict) else {"": space}


def has_goal(space: spaces.Space) -> bool:
    return {"achieved_goal", "desired_goal"} <= set(parts_of(space))


def action_kind(space: spaces.Space) -> Literal["continuous", "discrete"]:
    return "continuous" if isinstance(space, spaces.Box) else "discrete"


class Choices(NamedTuple):
    """A categorical space as a row of independent choices. A Discrete is one choice, and a bit has two options.

    Scores of the options lie in one flat array: those of the first choice, then those of the second, and so on.
    """

    space: Categorical
    counts: np.ndarray
    """How many options each choice has."""
    starts: np.ndarray
    """The value of each choice's first option."""

    @classmethod
    def of(cls, space: spaces.Space) -> "Choices":
        if isinstance(space, spaces.MultiBinary):
            bits = math.prod(space.shape)
            return cls(space, np.full(bits, 2), np.zeros(bits, np.int64))
        assert isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        return cls(space, np.ravel(counts).astype(np.int64), np.ravel(space.start).astype(np.int64))

    def value(self, options: np.ndarray) -> Action:
        """The element of the space with these options, which count from 0."""
        return (options + self.starts).astype(self.space.dtype).reshape(self.space.shape or ())[()]

    def options(self, values: np.ndarray | Action) -> np.ndarray:
        """The inverse of `value`, as (values, choices), for one element of the space or a batch."""
        return np.reshape(values, (-1, len(self.counts))).astype(np.int64) - self.starts

    def taken(self, table: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Look up the option that each value took, in a table of (values, choices, options) or (values, options)."""
        rows = table.reshape(len(table), len(self.counts), -1)
        return np.take_along_axis(rows, self.options(values)[..., None], axis=2)[..., 0]

    def known(self, values: np.ndarray | Action) -> np.ndarray:
        """(values, choices): whether each number is an option of its choice."""
        options = self.options(values)
        return (options >= 0) & (options < self.counts)

    def one_hot(self, values: np.ndarray | Action) -> np.ndarray:
        """(values, options of all choices): 1 for each option that was taken."""
        options = self.options(values)
        rows = np.zeros((len(options), self.counts.sum()))
        np.put_along_axis(rows, options + np.cumsum(self.counts) - self.counts, 1, axis=1)
        return rows

    def padded(self, scores: np.ndarray) -> np.ndarray:
        """From (..., options of all choices) to (..., choices, most options), with -inf where there is none."""
        table = np.full((*scores.shape[:-1], len(self.counts), self.counts.max()), -np.inf)
        table[..., np.arange(self.counts.max()) < self.counts[:, None]] = scores
        return table


class ApplicableActions(spaces.Discrete):
    """Numbered actions, of which the simulator's present state allows only some. `numbers()` lists those."""

    def __init__(self, count: int, numbers: Callable[[], np.ndarray]) -> None:
        super().__init__(count)
        self.numbers = numbers

    def contains(self, x: object) -> bool:
        return super().contains(x) and x in self.numbers()

    def __repr__(self) -> str:
        return f"ApplicableActions({np.array2string(self.numbers(), separator=', ', threshold=20)})"


def is_picture(space: spaces.Space) -> bool:
    """The same test as SB3's `is_image_space`, which cannot be imported without torch."""
    if not (isinstance(space, spaces.Box) and len(space.shape) == 3 and space.dtype == np.uint8):
        return False
    return bool((space.low == 0).all() and (space.high == np.iinfo(np.uint8).max).all())


def has_whole_numbers(space: spaces.Space) -> bool:
    return np.dtype(space.dtype).kind in "iub"  # NumPy's codes for signed, unsigned and boolean.


def without_keys(space: spaces.Space, keys: Collection[str]) -> spaces.Space:
    if not isinstance(space, spaces.Dict):
        return space
    return spaces.Dict([(key, part) for key, part in space.spaces.items() if key not in keys])


def visible_shapes(space: spaces.Space, hidden_keys: Collection[str]) -> dict[str, tuple[int, ...]]:
    """The shape of each entry that an observer sees."""
    return {key: part.shape or () for key, part in parts_of(without_keys(space, hidden_keys)).items()}


def blank_states(space: spaces.Space) -> States:
    """A batch of one state, which is all zeros."""
    parts = {key: np.zeros((1, *(part.shape or ())), part.dtype) for key, part in parts_of(space).items()}
    return parts.get("", parts)
