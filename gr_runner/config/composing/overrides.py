"""Rewrites command-line overrides, as people type them, into Hydra's grammar."""

import functools
import itertools
import json
import os
import re
from collections.abc import Callable, Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from gr_runner.config.composing.yaml_files import MAX_NESTING, without_ending
from gr_runner.config.env_files import CONTENT_KEY_OF
from gr_runner.config.goal_limit import check_goal_count
from gr_runner.config.literals import parse_literal
from gr_runner.config.tuples import marked_text
from gr_runner.errors import ConfigError, did_you_mean, shortened
from gr_runner.tools import secrets
from gr_runner.tools.secret_spans import is_secret

GROUPS = ("env", "actor", "algorithm", "rollout", "noise", "curiosity", "recognizer", "experiment")
EVERY_RECOGNIZER = "all"
"""In a sweep, this value of `recognizer` stands for every built-in recognizer that fits."""
_INPUT_KEYS = (
    "data.path",
    "data.train",
    "data.goals",
    "data.judgements",
    "model.path",
    "train.init_from",
    "train.zoo_recipe",
    "guidance.inverse_model",
)
PATH_KEYS = ("output_root", *_INPUT_KEYS)
_TEXT_KEYS = (
    "output_root",
    "data.time_format",
    "hydra.run.dir",
    "hydra.sweep.dir",
    "tracking.uri",
    "tracking.experiment",
    "tracking.run_name",
)
"""Their values are one text, commas included, so they cannot be swept."""
_GOAL_KEYS = ("env.goals", "rollout.env.goals", "train.goals", "assume.goals")
_OPTION_OR_KEYS = ("assume.noise", "rollout.env")
"""Each takes the name of an option, or keys below it."""
_FILE_NAME = re.compile(r"^[^[{].*(/.*|\.[A-Za-z]\w*)$")
_ADDRESS_WITH_QUERY = re.compile(r"[\w+.-]+://.*[?;]")
_LIST_ITEM = re.compile(r"""(?P<quoted>'(?:\\.|[^'])*+'|"(?:\\.|[^"])*+")|(?!\s)(?:\$\{[^{}]*\}|[^][,])+""")
_LONGEST_KEY = 255  # Hydra looks for a folder of each key's name, and fails on a name that no folder can have.


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def quoted(text: str) -> str:
    return QuotedString(text=text, quote=Quote.single).with_quotes()


def hydra_literal(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{name}:{hydra_literal(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(hydra_literal, value)) + "]"
    return quoted(value) if isinstance(value, str) else json.dumps(value)


def masked_override(override: str) -> str:
    """Hides the secrets in an override that was stored with them."""
    key, equals, value = override.partition("=")
    return f"{key}{equals}{secrets.masked_values(value, key)}"


@functools.lru_cache(maxsize=1024)
def parsed_override(override: str) -> Override:
    """Cached, because Hydra's parser takes milliseconds, and the jobs of a sweep share most of their overrides."""
    return _parser().parse_overrides([override])[0]


_parser = functools.cache(OverridesParser.create)


def rewrite(overrides: Sequence[str], options: Callable[[str], list[str]], multirun: bool) -> list[str]:
    """The overrides in Hydra's grammar. `options` lists the files of a group.

    Every key that is not a group gets `++`. So a wrong key passes Hydra, and the schema refuses it with a suggestion.
    """
    rewritten = []
    sections = {key_of(override).strip().rpartition(".")[0] for override in overrides}
    for override in map(str.strip, overrides):
        key, value = key_of(override).strip(), override.partition("=")[2].strip()
        _check_form(override, key)
        if override.startswith("~"):
            rewritten.append(override)
            continue
        if key in _GOAL_KEYS:
            _check_goal_counts(key, value.strip("'\""))
        if key == "tracking.uri" and value != "null" and "${" not in value:
            value = quoted(secrets.stash_password(value.strip("'\"")))  # Hydra writes every override to disk.
        elif (concealed := _without_secrets(key, value, multirun)) != value:
            override, value = f"{override.partition('=')[0]}={concealed}", concealed
        if key in _OPTION_OR_KEYS and key in sections and value[:1] != "{":
            key += ".name"  # Otherwise the keys below it would silently replace the option's name.
        if key in GROUPS or key == "hydra/launcher":
            rewritten.append(f"{key}={_chosen_options(key, value, options(key), multirun)}")
        elif key == "recipe":
            rewritten += _recipe_overrides(value, options)
        elif "/" in key or (not key.startswith("hydra") and options(key)):
            rewritten.append(override)
        else:
            prefix = override.partition("hydra")[0] if key.startswith("hydra.") else "++"
            rewritten.append(f"{prefix}{key}={_hydra_value(key, value, multirun)}")
        _check_grammar(rewritten[-1], override, multirun)
    return rewritten


def option_named(group: str, typed: str, known: list[str]) -> str:
    """The option that the user means, in any letter case, and with or without the file's ending."""
    name = without_ending(typed.strip(" '\""))
    if name in known or "/" in name:
        return name
    for option in known:
        if option.lower().replace("-", "_") == name.lower().replace("-", "_"):
            return option
    hint = did_you_mean(name, known)
    if group == "experiment" and not hint:
        hint = " If it is a file of yours, name its config folder with --config-dir, or in Python with config_dir=."
    if group == "env" and re.search(r"-v\d+$", name):
        hint = f" For a Gymnasium id, write env=gym env.id={name}."
    if name.startswith("submitit"):
        hint = ' It needs the slurm extra: pip install -c constraints.txt -e ".[slurm]"'
    raise ConfigError(f"{group}={name} is not an option.{hint}\nThe options: {', '.join(known)}.")


def _check_form(override: str, key: str) -> None:
    has_value = "=" in override or override.startswith("~")
    if not (key and has_value) or "\0" in override or len(os.fsencode(key)) > _LONGEST_KEY:
        raise ConfigError(f"{shortened(override)!r} is not an override. Write key=value, with no spaces around '='.")
    depths = itertools.accumulate((character in "[{(") - (character in ")}]") for character in override)
    if max(*depths, key.count(".")) > MAX_NESTING:  # Hydra's parser would take minutes.
        raise ConfigError(f"{shortened(key)}: it is nested more than {MAX_NESTING} deep. Check its brackets.")


def _check_goal_counts(key: str, value: str) -> None:
    """Counts the goals in each typed list by their commas, since Hydra would take long to parse too many."""
    depth_of_goals, depth, count = int(value.startswith("[")), 0, 1
    for mark in re.findall(r"[][(),]", value):
        depth += (mark in "[(") - (mark in "])")
        count += mark == "," and depth == depth_of_goals
        if depth < depth_of_goals:  # A list has ended. In a sweep, another may follow.
            check_goal_count(count, key)
            count = 1
    check_goal_count(count, key)


def _without_secrets(key: str, value: str, multirun: bool) -> str:
    """The value with a reference in place of each secret. A secret is taken as typed, whatever Hydra's grammar says."""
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


def _chosen_options(group: str, value: str, known: list[str], multirun: bool) -> str:
    if "(" in value or (value == "null" and group == "experiment"):  # Hydra's own functions, such as glob(*).
        return value
    allowed = [*known, EVERY_RECOGNIZER] if group == "recognizer" else known
    chosen = [option_named(group, typed, allowed) for typed in value.split(",")]
    if EVERY_RECOGNIZER in chosen and EVERY_RECOGNIZER not in known:
        if not multirun:
            raise ConfigError("recognizer=all stands for several jobs. Add -m to sweep over them.")
        return f"choice({','.join(chosen)})"  # Hydra looks for no file until it has expanded the sweep.
    return ",".join(chosen)


def _recipe_overrides(value: str, options: Callable[[str], list[str]]) -> list[str]:
    if value in ("null", "none"):
        return ["recipe=none", "recipe@_global_=none"]  # Both defaults are optional, and there is no such file.
    folder, _, name = value.rpartition("/")
    if name not in options(f"recipe/{folder}"):
        raise ConfigError(f"recipe={value} does not exist. Give ENV/ALGORITHM, as in parking/sac, or none.")
    return [f"recipe={value}"]


def _hydra_value(key: str, value: str, multirun: bool) -> str:
    """Quotes what Hydra would misread, such as a path or `(5,5),(7,4)`, and translates Python's literals."""
    if key == "recognizer.command" and value.startswith("["):  # Hydra would turn an argument such as 007 into 7.
        return _LIST_ITEM.sub(lambda item: item["quoted"] or quoted(item[0].strip()), value)
    if (marked := marked_text(key, value)) is not None:
        return hydra_literal(parse_literal(marked, key))
    if value[:1] in ("'", '"') or value == "null":
        return value
    if _is_one_text(key, value, multirun):
        return quoted(value)
    if _is_sweepable_text(key, value):
        return ",".join(map(quoted, value.split(","))) if multirun else quoted(value)
    if value.startswith(("dict(", "(")) or re.match(r"""\{\s*['"]""", value):
        return hydra_literal(parse_literal(value, key))
    return value


def _is_one_text(key: str, value: str, multirun: bool) -> bool:
    if key in _GOAL_KEYS:  # The environment parses goals. Only plain lists of them, and files, can be swept.
        is_list = value.startswith("[") and "(" not in value
        return not (multirun and (is_list or _names_file(key, value)))
    if key.startswith("data.columns."):  # A column's heading may hold any character.
        return not multirun and not re.fullmatch(r"-?\d+", value)
    return key in _TEXT_KEYS or (key == "env.starts" and re.match(r"\[\s*\(", value) is not None)


def _is_sweepable_text(key: str, value: str) -> bool:
    if key == "pair":
        return not value.startswith(("choice(", "sort(", "shuffle("))
    return bool(
        key in (*_INPUT_KEYS, "recognizer.command") or _ADDRESS_WITH_QUERY.match(value) or _names_file(key, value)
    )


def _names_file(key: str, value: str) -> bool:
    return key in (*CONTENT_KEY_OF, *_GOAL_KEYS, "recognizer.path") and _FILE_NAME.search(value) is not None


def _check_grammar(override: str, typed: str, multirun: bool) -> None:
    try:
        parsed = parsed_override(override)
    except (HydraException, RecursionError):
        raise ConfigError(
            f"The override {shortened(typed)!r} cannot be read. Write a list as [1,2] and a mapping as {{a:1}}, "
            "and put quotes around other text: \"key='some text'\"."
        ) from None
    if parsed.is_sweep_override() and not multirun:
        raise ConfigError(
            f"{shortened(typed)} gives several values. Add -m to sweep over them (in Python, use gr_runner.sweep), or "
            "put them in [brackets] for a list. Decimals are written with a point: 0.5."
        )
