"""Gymnasium spaces as JSON, and which of them a run can handle."""

from collections.abc import Collection

import numpy as np
from gymnasium import spaces

from gr_runner.errors import ConfigError
from gr_runner.types import Json, States


def space_to_json(space: spaces.Space) -> Json:
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "spaces": {key: space_to_json(part) for key, part in space.spaces.items()}}
    if isinstance(space, spaces.Box):
        bounds = {"low": _bound(space.low), "high": _bound(space.high)}
        return {"type": "Box", "shape": list(space.shape), "dtype": str(space.dtype), **bounds}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiDiscrete):
        return {"type": "MultiDiscrete", "nvec": space.nvec.tolist()}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "shape": list(space.shape)}
    raise ConfigError(
        f"The space {space} cannot be recorded. Add a wrapper that turns it into arrays, for example "
        "env.wrappers=[gymnasium.wrappers.FlattenObservation], or minigrid.wrappers.FlatObsWrapper for MiniGrid."
    )


def _bound(values: np.ndarray) -> list[float | str]:
    """One value if all are equal. JSON has no infinity, so that is written as text."""
    flat = values.ravel()[:1] if np.all(values == values.flat[0]) else values.ravel()
    return [value if np.isfinite(value) else str(value) for value in flat.tolist()]


def space_from_json(content: Json) -> spaces.Space:
    match content["type"]:
        case "Dict":
            return spaces.Dict([(key, space_from_json(part)) for key, part in content["spaces"].items()])
        case "Box":
            low, high = (np.resize(np.array(content[end], float), content["shape"]) for end in ("low", "high"))
            return spaces.Box(low.astype(content["dtype"]), high.astype(content["dtype"]), dtype=content["dtype"])
        case "Discrete":
            return spaces.Discrete(content["n"], start=content["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(content["nvec"])
        case _:
            shape = content["shape"]
            return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)


def parts_of(space: spaces.Space) -> dict[str, spaces.Space]:
    """A Dict's entries; any other space under the empty key."""
    return dict(space.spaces) if isinstance(space, spaces.Dict) else {"": space}


def has_goal(space: spaces.Space) -> bool:
    return {"achieved_goal", "desired_goal"} <= set(parts_of(space))


def action_kind(space: spaces.Space) -> str:
    if isinstance(space, spaces.Box) and space.is_bounded() and len(space.shape) == 1:
        return "continuous"
    if isinstance(space, spaces.Discrete) and space.start == 0:
        return "discrete"
    raise ConfigError(
        f"The action space {space} is not supported: it must be a bounded, flat Box, or a Discrete that starts at 0. "
        "Convert it with a wrapper in env.wrappers."
    )


def check_observation_space(space: spaces.Space) -> None:
    space_to_json(space)
    if any(isinstance(part, spaces.Dict) for part in parts_of(space).values()):
        raise ConfigError(
            "Nested Dict observations are not supported. Add env.wrappers=[gymnasium.wrappers.FlattenObservation]."
        )


def without_keys(space: spaces.Space, keys: Collection[str]) -> spaces.Space:
    if not isinstance(space, spaces.Dict):
        return space
    return spaces.Dict([(key, part) for key, part in space.spaces.items() if key not in keys])


def visible_shapes(space: spaces.Space, hidden_keys: Collection[str]) -> dict[str, tuple[int, ...]]:
    """The shape of each entry that an observer sees."""
    return {key: part.shape or () for key, part in parts_of(without_keys(space, hidden_keys)).items()}


def blank_states(space: spaces.Space) -> States:
    """One state, of zeros."""
    parts = {key: np.zeros((1, *(part.shape or ())), part.dtype) for key, part in parts_of(space).items()}
    return parts.get("", parts)
