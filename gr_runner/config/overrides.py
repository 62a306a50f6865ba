"""Command-line overrides as people type them, rewritten into Hydra's grammar."""

import functools
import json
import os
import re
from collections.abc import Callable, Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from gr_runner.config.base import MAX_NESTING
from gr_runner.config.goal_count import refuse_too_many_typed
from gr_runner.config.literals import parse_literal
from gr_runner.config.tuples import marked_text
from gr_runner.errors import ConfigError, did_you_mean, shortened
from gr_runner.tools import secrets
from gr_runner.tools.secret_spans import is_secret

GROUPS = ("env", "actor", "algorithm", "rollout", "noise", "curiosity", "recognizer", "experiment")
PATH_KEYS = (
    "output_root",
    "data.path",
    "data.train",
    "data.goals",
    "model.path",
    "train.init_from",
    "train.zoo_recipe",
    "guidance.inverse_model",
)
_TEXT_KEYS = (
    *PATH_KEYS,
    "pair",
    "data.time_format",
    "hydra.run.dir",
    "hydra.sweep.dir",
    "tracking.uri",
    "tracking.experiment",
    "tracking.run_name",
)
_GOAL_KEYS = ("env.goals", "rollout.env.goals", "train.goals", "assume.goals")
_FILE_KEYS = ("env.map", "env.scenarios", "rollout.env.map", "rollout.env.scenarios")
_FILE_NAME = re.compile(r"^[^[{].*(/.*|\.[A-Za-z]\w*)$")
_ADDRESS = re.compile(r"[\w+.-]+://.*[?;]")
_LONGEST_OVERRIDE = 200_000
_LONGEST_FILE_NAME = 255
_REMEMBERED_OVERRIDES = 1024
_OPTION_OR_KEYS = ("assume.noise", "rollout.env")
"""Each takes the name of an option, or keys below it."""


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def quoted(text: str) -> str:
    return QuotedString(text=text, quote=Quote.single).with_quotes()


@functools.lru_cache(maxsize=_REMEMBERED_OVERRIDES)
def parsed_override(override: str) -> Override:
    """Hydra's parser takes milliseconds, and the jobs of a sweep share most of their overrides."""
    return _parser().parse_overrides([override])[0]


@functools.cache
def _parser() -> OverridesParser:
    return OverridesParser.create()


def rewrite(overrides: Sequence[str], options: Callable[[str], list[str]], multirun: bool) -> list[str]:
    """Every value key gets `++`, so that the schema, which can suggest the right key, is what refuses a wrong one."""
    rewritten = []
    sections = {key_of(override).strip().rpartition(".")[0] for override in overrides}
    for typed in overrides:
        override = typed.strip().lstrip("\ufeff")
        _check_size(override)
        if "\0" in override:
            raise ConfigError(f"The override {shortened(override)!r} holds a null character. Type it again.")
        if override.startswith("~"):
            rewritten.append(override)
            continue
        key, value = key_of(override).strip(), override.partition("=")[2].strip()
        if "=" not in override or not key:
            raise ConfigError(
                f"'{shortened(override)}' is not an override. Write key=value, with no spaces around the '='."
            )
        if len(os.fsencode(key)) > _LONGEST_FILE_NAME:  # Hydra would look for a folder of that name.
            raise ConfigError(f"'{shortened(key)}' is too long for a key. Check the override.")
        if key == "tracking.uri" and value != "null" and "${" not in value:
            value = quoted(secrets.stash_password(value.strip("'\"")))  # Hydra writes every override to disk.
        elif (concealed := _concealed(key, value, multirun)) != value:
            override = typed = f"{override.partition('=')[0]}={concealed}"
            value = concealed
        if key in _OPTION_OR_KEYS and key in sections and value[:1] != "{":
            key += ".name"  # Or the keys below it would replace the name in silence.
        if key in GROUPS or key == "hydra/launcher":
            rewritten.append(f"{key}={_options(key, value, options(key))}")
        elif key == "recipe" and value in ("null", "none"):
            rewritten += ["recipe=none", "recipe@_global_=none"]  # Both are optional, and there is no such file.
        elif key == "recipe":
            folder, _, name = value.rpartition("/")
            if name not in options(f"recipe/{folder}"):
                raise ConfigError(f"recipe={value} does not exist. Give ENV/ALGORITHM, as in parking/sac, or none.")
            rewritten.append(f"recipe={value}")
        elif "/" in key or (not key.startswith("hydra") and options(key)):
            rewritten.append(override)
        else:
            prefix = override.partition("hydra")[0] if key.startswith("hydra.") else "++"
            rewritten.append(f"{prefix}{key}={_value(key, value, multirun)}")
        _check_grammar(rewritten[-1], typed, multirun)
    return rewritten


def _concealed(key: str, value: str, multirun: bool) -> str:
    """A secret is taken as typed, so it may hold what Hydra's grammar would refuse."""
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" and not re.search("['\"],['\"]", value)
    bare = value[1:-1].replace(f"\\{value[0]}", value[0]) if is_quoted else value
    if multirun and "," in value and not is_quoted and "${" not in value and is_secret(key, value):
        raise ConfigError(
            f"{key} is named as a secret. Secrets are not stored, so they cannot tell the jobs of a sweep apart. "
            "Give one value, in quotes if it holds a comma. If it is no secret, give the key another name."
        )
    concealed: str = secrets.concealed(bare, key)
    if concealed == bare:
        return value
    return quoted(concealed) if is_quoted else concealed


def masked_override(override: str) -> str:
    """For one that was stored with its secrets."""
    key, equals, value = override.partition("=")
    return f"{key}{equals}{secrets.masked_values(value, key)}"


def _check_size(override: str) -> None:
    """Hydra's parser would take minutes over either."""
    key, depth, deepest = shortened(key_of(override)), 0, 0
    if len(override) > _LONGEST_OVERRIDE and key not in _GOAL_KEYS:
        raise ConfigError(f"{key}: an override holds {_LONGEST_OVERRIDE:,} characters at most. Use an experiment file.")
    for character in override:
        depth += (character in "[{(") - (character in ")}]")
        deepest = max(deepest, depth)
    if max(deepest, key_of(override).count(".")) > MAX_NESTING:
        raise ConfigError(f"{key}: it is nested more than {MAX_NESTING} deep. Check its brackets.")


def _options(group: str, value: str, known: list[str]) -> str:
    if "(" in value or (value == "null" and group == "experiment"):
        return value
    return ",".join(option_named(group, typed, known) for typed in value.split(","))


def option_named(group: str, typed: str, known: list[str]) -> str:
    """In any letter case, and with or without the file's ending."""
    name = re.sub(r"\.ya?ml$", "", typed.strip(" '\""))
    if name in known or "/" in name:
        return name
    for option in known:
        if option.lower().replace("-", "_") == name.lower().replace("-", "_"):
            return option
    hint = did_you_mean(name, known)
    if group == "env" and re.search(r"-v\d+$", name):
        hint = f" For a Gymnasium id, write env=gym env.id={name}."
    if name.startswith("submitit"):
        hint = ' It needs the slurm extra: pip install -c constraints.txt -e ".[slurm]"'
    raise ConfigError(f"{group}={name} is not an option.{hint}\nThe options: {', '.join(known)}.")


def _value(key: str, value: str, multirun: bool) -> str:
    if key in _GOAL_KEYS:
        refuse_too_many_typed(value.strip("'\""), key)
    if (marked := marked_text(key, value)) is not None:
        return hydra_literal(parse_literal(marked, key))
    if value[:1] in ("'", '"') or value == "null":
        return value
    if key in _TEXT_KEYS and not (key == "pair" and value.startswith(("choice(", "sort(", "shuffle("))):
        swept = multirun and key in (*PATH_KEYS[1:], "pair")
        return ",".join(map(quoted, value.split(","))) if swept else quoted(value)
    if _ADDRESS.match(value):  # Hydra's grammar does not take the `=` of a query.
        return ",".join(map(quoted, value.split(","))) if multirun else quoted(value)
    if key.startswith("data.columns.") and not multirun and not re.fullmatch(r"-?\d+", value):
        return quoted(value)  # A heading, which may hold anything.
    if key in _FILE_KEYS and _FILE_NAME.search(value):  # In a user's own environment they may hold anything.
        return ",".join(map(quoted, value.split(","))) if multirun else quoted(value)
    if key == "env.starts" and re.match(r"\[\s*\(", value):
        return quoted(value)
    if key in _GOAL_KEYS and not (multirun and value.startswith("[") and "(" not in value):
        return quoted(value)
    if value.startswith(("dict(", "(")) or re.match(r"""\{\s*['"]""", value):
        return hydra_literal(parse_literal(value, key))
    return value


def hydra_literal(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{name}:{hydra_literal(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(hydra_literal, value)) + "]"
    return quoted(value) if isinstance(value, str) else json.dumps(value)


def _check_grammar(override: str, typed: str, multirun: bool) -> None:
    shown = shortened(typed.strip())
    try:
        parsed = parsed_override(override)
    except (HydraException, RecursionError):
        raise ConfigError(
            f"The override {shown!r} cannot be read. Write a list as [1,2] and a mapping as {{a:1}}, "
            "and put quotes around other text: \"key='some text'\"."
        ) from None
    if parsed.is_sweep_override() and not multirun:
        raise ConfigError(
            f"{shown} gives several values. Add -m to sweep over them, or put them in [brackets] for a list. "
            "Decimals are written with a point: 0.5."
        )
