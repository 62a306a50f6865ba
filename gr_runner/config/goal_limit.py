"""The limit on the number of goals in one run."""

from gr_runner.errors import ConfigError

MAX_GOALS = 10_000


def check_goal_count(count: int, key: str) -> None:
    """Raise ConfigError, naming the config key `key`, unless a run can have `count` goals."""
    if not 1 <= count <= MAX_GOALS:
        raise ConfigError(f"{key} holds {count} goals. Give between 1 and {MAX_GOALS:,}.")
