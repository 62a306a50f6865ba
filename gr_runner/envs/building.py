"""Building the environment of a run from a simulator and the user's wrappers."""

import functools
import inspect
import re
import shlex
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym

from gr_runner.config.base import build
from gr_runner.config.composing.overrides import hydra_literal
from gr_runner.config.tuples import MARK, with_tuples
from gr_runner.envs.simulators.repairs import repair_libraries
from gr_runner.envs.wrappers import layers_of, with_flat_entries
from gr_runner.errors import ConfigError, SimulatorError, UserError, describe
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
    for layer in layers_of(env):
        # Gymnasium's wrappers pass `options` on even when there are none.
        parameters = inspect.signature(type(layer).reset).parameters.values()
        if not any(each.name == "options" or each.kind is each.VAR_KEYWORD for each in parameters):
            vars(layer)["reset"] = functools.partial(_reset_without_options, layer)
    return with_flat_entries(env)


def _reset_without_options(layer: gym.Env, *arguments: Any, options: Json | None = None, **keywords: Any) -> object:
    """Call a `reset` that takes only a seed, unless that would lose a goal or the user's options."""
    is_free_episode = options is not None and "goal" in options and options["goal"] is None  # See `Domain.reset`.
    if options and not is_free_episode:
        raise SimulatorError(
            f"{type(layer).__name__}.reset takes no options, so it cannot be given a goal or env.reset_options. "
            "Define it as reset(self, *, seed=None, options=None)."
        )
    return type(layer).reset(layer, *arguments, **keywords)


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
    """The override that puts `wrapper` around the `present` ones, quoted so that a user can paste it."""
    listed = _PLAIN_TEXT_IN_QUOTES.sub(r"\1", hydra_literal([*present, wrapper]))
    return shlex.quote(f"env.wrappers={listed}")
