"""A dataset of format 1 names its environment's option under `env`, but not its class. Only its run's record does."""

from collections.abc import Callable

from gr_runner.types import Json


def lacks_env_class(settings: Json) -> bool:
    """`settings` are the sections of a config that a stored dataset gives."""
    return bool(settings.get("env")) and "_target_" not in settings["env"]


def with_env_class(settings: Json, env_of_option: Callable[[], Json]) -> Json:
    """The settings with the class filled in. `env_of_option` gives the `env` section of the option that they name."""
    if not lacks_env_class(settings):
        return settings
    return settings | {"env": settings["env"] | {"_target_": env_of_option()["_target_"]}}
