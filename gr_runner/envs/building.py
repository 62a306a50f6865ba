"""Building the environment of a run from a simulator and the user's wrappers."""

import re
import shlex
from collections.abc import Callable, Sequence

import gymnasium as gym

from gr_runner.config.base import build
from gr_runner.config.overrides import hydra_literal
from gr_runner.config.tuples import MARK, with_tuples
from gr_runner.envs.simulators.repairs import repair_libraries
from gr_runner.envs.wrappers import with_flat_entries
from gr_runner.errors import ConfigError, UserError, describe
from gr_runner.tools import console
from gr_runner.types import Json

WrapperConfig = str | Json
"""A dotted name, or a `_target_` with arguments."""

_PLAIN_TEXT_IN_QUOTES = re.compile(r"'([A-Za-z_]\w*(?:\.\w+)+)'")


def assemble(
    simulator: Callable[[], gym.Env], kwargs: Json, wrappers: Sequence[WrapperConfig], refusal: str
) -> gym.Env:
    """Build the simulator and wrap it. If that fails, the error message begins with `refusal`."""
    # With no arguments to blame, a failed assertion is a bug of the simulator, and needs its traceback.
    argument_errors = (ValueError, AssertionError) if kwargs else ()
    try:
        with console.silenced():
            repair_libraries()
            env = simulator()
            repair_libraries()  # Building the simulator may have imported a library that needs a repair.
    except (TypeError, gym.error.Error, ImportError, *argument_errors) as error:
        raise ConfigError(f"{refusal}: {str(error) or describe(error)}{_tuple_hint(kwargs)}") from None
    for wrapper in wrappers:
        env = _wrapped(env, {"_target_": wrapper} if isinstance(wrapper, str) else with_tuples(wrapper))
    if not all(isinstance(getattr(env, name, None), gym.Space) for name in ("observation_space", "action_space")):
        raise ConfigError(f"{refusal}: it must have an observation_space and an action_space from gymnasium.spaces.")
    return with_flat_entries(env)


def _wrapped(env: gym.Env, wrapper: Json) -> gym.Env:
    try:
        return build(wrapper, "env.wrappers", env)
    except UserError:
        raise
    except Exception as error:
        raise ConfigError(
            f"env.wrappers: {wrapper['_target_']} cannot wrap this environment ({describe(error)}). "
            f"Leave it out, or correct its arguments.{_tuple_hint(wrapper)}"
        ) from None


def _tuple_hint(arguments: Json) -> str:
    if not any(isinstance(value, list) for value in arguments.values()):
        return ""
    return f"\nIf a list must be a tuple, type it as (3,4), or write [{MARK},3,4] in a YAML file."


def override_adding(wrapper: WrapperConfig, present: Sequence[WrapperConfig]) -> str:
    """For advice: the override, quoted for a shell, that puts `wrapper` around the `present` ones."""
    listed = _PLAIN_TEXT_IN_QUOTES.sub(r"\1", hydra_literal([*present, wrapper]))
    return shlex.quote(f"env.wrappers={listed}")
