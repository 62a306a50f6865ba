"""Importing the libraries that simulators come from."""

import contextlib
import importlib

import gymnasium as gym
from gymnasium.envs.registration import find_highest_version, get_env_id, load_env_creator, parse_env_id

from gr_runner.errors import missing_extra
from gr_runner.tools import console
from gr_runner.tools.versions import distributions_of

_LIBRARIES_WITH_IDS = ("gymnasium_robotics", "panda_gym", "highway_env", "minigrid", "ale_py", "gr_envs")
_PHYSICS_ENGINES = {
    "gymnasium_robotics": "mujoco",
    "gymnasium.envs.mujoco": "mujoco",
    "gymnasium.envs.box2d": "box2d",
    "panda_gym": "pybullet",
}


def import_extra(module: str, env_name: str, extra: str) -> None:
    """Import an optional library, or tell the user which extra installs it."""
    try:
        importlib.import_module(module)
    except ImportError:
        raise missing_extra(f"env={env_name}", extra) from None


def import_by_id(env_id: str) -> object:
    """Return the class or function that makes the simulator; None for an unknown id, which `gym.make` will explain.

    Libraries register their ids when they are imported, so each worker process has to call this for itself.
    """
    module, _, bare_id = env_id.rpartition(":")
    if module:
        importlib.import_module(module)
    else:
        for library in _LIBRARIES_WITH_IDS:
            if env_id not in gym.registry:
                with contextlib.suppress(ImportError), console.silenced():
                    importlib.import_module(library)
    namespace, name, version = parse_env_id(bare_id)
    if version is None:  # `gym.make` takes the latest version then.
        version = find_highest_version(namespace, name)
    spec = gym.registry.get(get_env_id(namespace, name, version))
    entry_point = spec and spec.entry_point
    return load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point


def distributions_behind(env_id: str) -> list[str]:
    """The distributions of the simulator's class, of its base classes and of its physics engine."""
    try:
        with console.silenced():
            creator = import_by_id(env_id)
    except (ImportError, gym.error.Error):  # Stored episodes may be scored where their simulator is not installed.
        return []
    modules = [str(getattr(origin, "__module__", "")) for origin in getattr(creator, "__mro__", [creator])]
    engines = [engine for library, engine in _PHYSICS_ENGINES.items() for name in modules if name.startswith(library)]
    return [*distributions_of(modules), *engines]
