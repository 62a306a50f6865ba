"""Failures that are the user's to fix, and so are shown without a traceback."""

import difflib
from collections.abc import Iterable

_LONGEST_LINE = 700
_LONGEST_VALUE = 80


def shortened(text: str, limit: int = _LONGEST_VALUE) -> str:
    """Cut in the middle, since a message ends with its fix, and a path with its name."""
    return text if len(text) <= limit else f"{text[: limit * 2 // 3]} … {text[-limit // 3 :]}"


class UserError(Exception):
    """The message names the cause and the fix. However long the input that it echoes, it stays short."""

    def __init__(self, message: str) -> None:
        super().__init__("\n".join(shortened(line, _LONGEST_LINE) for line in message.split("\n")))


class ConfigError(UserError):
    """A key, a value or a combination that cannot run."""


class ModelError(UserError):
    """A model that cannot be read, or that does not fit the environment."""


class SimulatorError(UserError):
    """An environment that breaks Gymnasium's rules, or its own word."""


class UnreachableGoalError(UserError):
    """The agent used up its attempts on a goal."""


class Killed(BaseException):
    """SIGTERM as an exception. Like KeyboardInterrupt, it passes through `except Exception`."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest known word, with a leading space; empty if none is near."""
    by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.6)
    return f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""


def missing_extra(what: str, extra: str) -> ConfigError:
    return ConfigError(
        f"{what} needs the '{extra}' extra, which is not installed. In the gr_runner checkout, run:\n"
        f'  pip install -c constraints.txt -e ".[{extra}]"'
    )


def describe(error: BaseException) -> str:
    if isinstance(error, UserError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")
