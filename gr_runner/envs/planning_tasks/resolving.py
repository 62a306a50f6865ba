"""Puts the content of PDDL files and of goal files into the config, as is done for a map's cells."""

import re

from gr_runner.config.composing.yaml_files import MAX_BYTES
from gr_runner.config.env_files import PDDL_FILES
from gr_runner.envs.maps.resolving import readable_file
from gr_runner.errors import ConfigError
from gr_runner.types import Json


def with_pddl_texts(env: Json) -> Json:
    """Return `env` with its texts filled in, if it is a planning task whose files are still unread."""
    if "problem_text" not in env:
        return env
    filled = dict(env)
    for key, text_key in PDDL_FILES.items():
        if key == "goals" and not _names_file(env[key]):
            filled[text_key] = None  # Typed goals win over a text that was copied from an earlier run's config.
        elif env[key] is not None and env[text_key] is None:
            filled[key], filled[text_key] = _read(f"env.{key}", env[key])
    return filled


def with_assumed_goals(assume: Json, env: Json) -> Json:
    """Return `assume` with the lines of a goal file in place of its name, if `env` is a planning task."""
    if "problem_text" not in env or not _names_file(assume["goals"]):
        return assume
    _, text = _read("assume.goals", assume["goals"])
    return {**assume, "goals": [line.strip() for line in text.splitlines() if line.strip()]}


def _names_file(goals: object) -> bool:
    """Goals that are typed out begin with a bracket."""
    return isinstance(goals, str) and not goals.lstrip().startswith(("(", "["))


def _read(key: str, name: object) -> tuple[str, str]:
    """The file's path and text. Comments are dropped, since a config gives a meaning to some text, such as ${...}."""
    path = readable_file(key, name)
    if path.stat().st_size > MAX_BYTES:
        raise ConfigError(
            f"{key}={path} has over {MAX_BYTES:,} bytes, which is more than a config holds. Check the path."
        )
    return str(path), re.sub(";.*", "", path.read_text(encoding="utf-8-sig", errors="replace"))
