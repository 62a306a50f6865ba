"""Counting goals in their text. Hydra takes many seconds to parse more of them than a run may have."""

import contextlib
import re
from pathlib import Path

import yaml

from gr_runner.errors import ConfigError

MAX_GOALS = 10_000


def check_goal_count(count: int, key: str) -> None:
    if not 1 <= count <= MAX_GOALS:
        raise ConfigError(f"{key} holds {count} goals. Give between 1 and {MAX_GOALS:,}.")


def refuse_too_many_typed(text: str, key: str) -> None:
    """`text` is a list, several lists to sweep over, or goals without brackets around them."""
    depth_of_goals, depth, count = int(text.startswith("[")), 0, 1
    for mark in re.findall(r"[][(),]", text):
        depth += (mark in "[(") - (mark in "])")
        count += mark == "," and depth == depth_of_goals
        if depth < depth_of_goals:
            check_goal_count(count, key)
            count = 1
    check_goal_count(count, key)


def refuse_too_many_in_yaml(text: str, path: Path) -> None:
    """Looks at each list under a key `goals`. Whatever else is wrong with the text is for its reader to say."""
    if len(text) < 2 * MAX_GOALS:
        return
    depth, count, follows_key = 0, 0, False
    with contextlib.suppress(yaml.YAMLError):
        for event in yaml.parse(text, yaml.CSafeLoader):
            if depth or (follows_key and isinstance(event, yaml.SequenceStartEvent)):
                count += depth == 1 and isinstance(event, yaml.NodeEvent)
                depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            elif count:
                check_goal_count(count, f"{path}: `goals`")
                count = 0
            follows_key = isinstance(event, yaml.ScalarEvent) and event.value == "goals"
