"""A run on stored episodes inherits the settings that made them: the environment, the actor and the noise."""

from dataclasses import dataclass

from omegaconf import DictConfig, open_dict

from gr_runner.config.composing.overrides import GROUPS
from gr_runner.config.sections import escape_interpolations, flatten, merged
from gr_runner.errors import ConfigError
from gr_runner.types import Json

AGENT_SECTIONS = ("algorithm", "recipe", "train", "model", "curiosity", "dynamics", "guidance")
RECORDING_KEYS = ("env", "actor", "rollout", "noise", *AGENT_SECTIONS, "device", "threads")
"""The top-level keys that decide which episodes are recorded."""
_FIXES = {
    "noise": "To change what the recognizer expects, use assume.noise.",
    "env.goals": "To change the candidates, use assume.goals.",
    "env.task": "To change the candidates, use assume.goals.",
    "train": "For the recognizer's own agents, use recognizer.agent.train.KEY or recognizer.seed.",
    "algorithm": "For the recognizer's own agents, use recognizer.agent.algorithm or recognizer.agent.params.KEY.",
}


@dataclass(frozen=True)
class Origin:
    """What is known of how stored episodes were made."""

    values: Json
    """`seed`, `observe`, and those of `RECORDING_KEYS` that are known."""
    env_option: str | None
    config_dir: str | None


def inherit(config: DictConfig, own: Json, origin: Origin, stated: set[str]) -> None:
    """Puts the origin's values into `config`. `own` holds the values that `config` has before that.

    A stated seed or key of `observe` is kept. Any other stated key must agree with the origin.
    """
    _refuse_conflicts(own, origin.values, stated)
    observe = {
        key: value
        for key, value in origin.values["observe"].items()
        if f"observe.{key}" not in stated and "observe" not in stated
    }
    with open_dict(config):
        for key in RECORDING_KEYS:
            if key in origin.values:
                config[key] = escape_interpolations(origin.values[key])
        if "seed" not in stated:
            config.seed = origin.values["seed"]
        observe["own_modes"] = _own_modes(own, origin.values, observe)
        config.observe = escape_interpolations(own["observe"] | observe)


def _own_modes(own: Json, stored: Json, inherited: Json) -> Json:
    """The stored run's modes stay known by name, with any of their keys that the user changed."""
    modes, changed = inherited.get("modes", own["observe"]["modes"]), own["observe"]["own_modes"]
    known = {name: mode for name, mode in stored["observe"]["own_modes"].items() if name in modes}
    return {name: merged(known.get(name, {}), changed.get(name, {})) for name in {**known, **changed}}


def _refuse_conflicts(own: Json, stored: Json, stated: set[str]) -> None:
    given, known = flatten(own), flatten(stored)
    for key in sorted(stated):
        section = key.partition(".")[0]
        if section not in RECORDING_KEYS or (section == "env" and "env" not in stored):
            continue
        for leaf in [f"{key}.name"] if key in GROUPS else [k for k in given if f"{k}.".startswith(f"{key}.")]:
            if leaf not in known or known[leaf] != given[leaf]:
                made = f"These episodes were made with {known[leaf]!r}." if leaf in known else "No episodes are made."
                fix = _FIXES.get(key) or _FIXES.get(section) or "Leave it out."
                raise ConfigError(f"{key}={given[leaf]!r} has no effect with data.path. {made} {fix}")
