"""The errors that a user can fix. The command line shows their message without a traceback."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator

_LONGEST_LINE = 700
_LONGEST_VALUE = 80


class UserError(Exception):
    """A mistake in a config, a file or a class of the user's. The base class of the other errors here.

    Args:
        message: Names the cause and the fix. A very long line is cut in the middle.

    Example:
        >>> raise UserError("weights.npz has no array 'goal'. Save the goals under that name.")
    """

    def __init__(self, message: str) -> None:
        super().__init__("\n".join(shortened(line, _LONGEST_LINE) for line in message.split("\n")))


class ConfigError(UserError):
    """A config key, a value or a combination of them that cannot run."""


class UnfitRecognizerError(ConfigError):
    """A recognizer that cannot work with the job's episodes, although others may."""


class ModelError(UserError):
    """A model that cannot be read, or that does not fit the environment."""


class SimulatorError(UserError):
    """An environment that breaks Gymnasium's rules, or contradicts its own spaces."""


class UnreachableGoalError(UserError):
    """The actor used up its attempts without reaching a goal."""


class Killed(BaseException):
    """Raised on SIGTERM. Like KeyboardInterrupt, it passes through `except Exception`."""


@contextlib.contextmanager
def blaming(place: object) -> Iterator[None]:
    """Puts a config key or a file before the message of any UserError in the block."""
    try:
        yield
    except UserError as error:
        raise ConfigError(f"{place}: {error}") from None


def shortened(text: str, limit: int = _LONGEST_VALUE) -> str:
    """Cut text to about `limit` characters. The end is kept, since it holds a message's fix or a path's name."""
    return text if len(text) <= limit else f"{text[: limit * 2 // 3]} … {text[-limit // 3 :]}"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, such as " Did you mean 'seed'?". Empty if no known word is close."""
    by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.6)
    return f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""


def missing_extra(what: str, extra: str) -> ConfigError:
    """The error to raise when the feature `what` needs an optional dependency that is not installed."""
    return ConfigError(
        f"{what} needs the '{extra}' extra, which is not installed. In the gr_runner checkout, run:\n"
        f'  pip install -c constraints.txt -e ".[{extra}]"'
    )


def describe(error: BaseException) -> str:
    """The message of an error, preceded by its type unless it is a UserError."""
    if isinstance(error, UserError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")
