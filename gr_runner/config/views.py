"""Names the kinds of view, and says which of them the metrics over several kinds include."""

from collections.abc import Sequence

from gr_runner.config.fractions import percent

STEPS_MODE = "observe.steps"
"""The mode of the prefixes that this key asks for. Users know it by its `mode_name`, which their own mode may have."""

ViewKind = tuple[str, float]
"""A mode and a size. The size is a number of steps in `STEPS_MODE`, and a fraction of the episode in all others."""


def mode_name(mode: str) -> str:
    """The mode as files, metrics and figures name it."""
    return "steps" if mode == STEPS_MODE else mode


def metric_suffix(kind: ViewKind) -> str:
    """The ending of the names of the metrics over such views, as in `prefix/30` or `steps/5`."""
    mode, size = kind
    return f"{mode_name(mode)}/{int(size) if mode == STEPS_MODE else percent(size)}"


def size_label(kind: ViewKind) -> str:
    """As in `30%` or `5 steps`."""
    mode, size = kind
    return f"{int(size)} step{'s' * (size != 1)}" if mode == STEPS_MODE else f"{percent(size)}%"


def view_title(kind: ViewKind) -> str:
    """As in `prefix 30%` or `5 steps`."""
    return size_label(kind) if kind[0] == STEPS_MODE else f"{kind[0]} {size_label(kind)}"


def is_partial(kind: ViewKind) -> bool:
    """Whether such views count in the metrics that end in `partial`."""
    return kind[0] != STEPS_MODE and kind[1] < 1


def are_pooled(kinds: Sequence[ViewKind]) -> list[bool]:
    """Marks those of a run's views that count in the metrics that end in `all`, and in those without an ending.

    Views by steps are left out, so that adding some changes no other metric. In a run without other views they count.
    """
    has_fraction = [mode != STEPS_MODE for mode, _ in kinds]
    return has_fraction if any(has_fraction) else [True] * len(kinds)
