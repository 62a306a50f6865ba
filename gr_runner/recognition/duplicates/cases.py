"""Finds the cases of an event log that are copies of others.

Honest cases often take exactly the same actions, so equal events alone prove nothing. Within one log, a copy must also
have the same name. Two logs may both number their cases from 1, so there the likeness must also be beyond chance.
"""

from collections import Counter
from collections.abc import Hashable

import numpy as np
from gymnasium import spaces

from gr_runner.data.dataset import Dataset

_NEARLY_ALL = 0.9
_COMMON_SHARE = 0.5  # Events that this share of a goal's cases have would be equal under any two names.
_MANY_TWINS = 20  # Twins are two equal cases, one in each log, that no third case equals.


def is_log(dataset: Dataset) -> bool:
    """Whether the episodes are discrete actions alone, which no simulator's seeds tell apart."""
    is_discrete = isinstance(dataset.action_space, spaces.Discrete) and not dataset.trajectory(0).has_states
    return is_discrete and dataset.episodes[0].get("reset_seed") is None


def copy_keys(log: Dataset) -> list[Hashable | None]:
    """A key for each case, which it shares with its copies. None for a case that has none."""
    names = _names(log)
    counts = Counter(names)
    repeated = [name if counts[name] > 1 else None for name in names]
    if not any(repeated):
        return list(repeated)
    return [name and (name, events) for name, events in zip(repeated, _events(log, with_times=False), strict=True)]


def shared_cases(scored: Dataset, training: Dataset) -> dict[int, int]:
    """For each case to score that `training` repeats, the number of the case that repeats it."""
    with_times = all(log.trajectory(0).times is not None for log in (scored, training))
    own, other = _events(scored, with_times), _events(training, with_times)
    own_names, other_names = _names(scored), _names(training)
    if (own, own_names) == (other, other_names):
        return {case: case for case in range(len(own))}

    # If names identify cases across the two logs, nearly all cases that share a name are equal.
    named = {name: case for case, name in enumerate(other_names) if name}
    namesakes = {case: named[name] for case, name in enumerate(own_names) if name in named}
    equal = {case: twin for case, twin in namesakes.items() if own[case] == other[twin]}
    counts, toward = Counter(other), Counter(goal for goal, *_ in other)
    chances = [(counts[own[case]] - 1) / toward[own[case][0]] for case in equal]
    if equal and len(equal) >= _NEARLY_ALL * len(namesakes) and np.mean(chances) < _COMMON_SHARE:
        return equal

    # Under other names, chance matches some rare cases of the smaller log, but then leaves many others without a match.
    smaller, larger = sorted((Counter(own), counts), key=Counter.total)
    twins = sum(count == larger[events] == 1 for events, count in smaller.items())
    if twins >= max(_MANY_TWINS, _NEARLY_ALL * (twins + len(smaller.keys() - larger.keys()))):
        with_events = {events: case for case, events in enumerate(other)}
        return {case: with_events[events] for case, events in enumerate(own) if events in with_events}
    return {}


def _names(log: Dataset) -> list[tuple[str, str | None] | None]:
    return [(row["name"], row.get("subject")) if row.get("name") else None for row in log.episodes]


def _events(log: Dataset, with_times: bool) -> list[tuple[str, tuple[object, ...], bytes]]:
    """Each case's goal, actions and times. Whole columns are read, which is many times quicker than each episode."""
    steps = log.steps()
    actions = steps["action"].fill_null(0).to_numpy()
    names = np.array(log.vocabulary, object)[actions] if log.vocabulary else actions
    times = steps["time"].to_numpy() if with_times else np.empty(0)
    ends = np.cumsum([row["length"] + 1 for row in log.episodes]) - 1
    spans = [slice(end - row["length"], end) for row, end in zip(log.episodes, ends.tolist(), strict=True)]
    return [
        (row["goal"], tuple(names[span]), times[span].tobytes()) for row, span in zip(log.episodes, spans, strict=True)
    ]
