"""Reads YAML files as editors save them: with a byte-order mark, in UTF-16, with CRLF or tabs, or ending in `.yml`."""

import functools
import os
import re
from pathlib import Path
from typing import Any

import charset_normalizer
import yaml
from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gr_runner.config.goal_limit import MAX_GOALS, check_goal_count
from gr_runner.config.sections import flatten
from gr_runner.errors import ConfigError
from gr_runner.tools import secrets

MAX_BYTES = 10_000_000
MAX_VALUES = 50_000  # Enough for the largest number of goals that a run takes.
MAX_NESTING = 30
PRIMARY = "config"
"""The name of the file that every composition starts from."""
OWN_PROVIDER = "command-line"
"""Hydra's name for the user's config folders in its search path."""
_PACKAGE_LINE = re.compile(r"^ *# *@package +(\S+) *$", re.MULTILINE)
_COMMENT = re.compile(r"((?:^|\s)#+[ \t]*)(.*)", re.MULTILINE)


def decode(path: Path) -> str:
    encodings = ["utf_8", "utf_16"]
    text = charset_normalizer.from_bytes(_bytes_of(path), cp_isolation=encodings, preemptive_behaviour=False).best()
    if text is None:
        raise ConfigError(f"{path} is not UTF-8 text. Save the file as UTF-8.")
    return str(text)


def read_text(path: Path) -> str:
    """The file as YAML text that a parser accepts, and that is small enough to be parsed."""
    lines = re.split(r"\r\n|\r|\n", decode(path))
    if {" ", "\t"} <= {line[0] for line in lines if line.strip()[:1] not in ("", "#")}:
        raise ConfigError(f"{path} indents with both tabs and spaces, so its nesting is ambiguous. Use spaces only.")
    text = "\n".join(map(_with_plain_spaces, lines))
    _check_expanded_size(path, text)
    return text


def yaml_problem(path: Path, error: Exception) -> ConfigError:
    mark = getattr(error, "problem_mark", None)
    where = f"{path}, line {mark.line + 1}" if mark else str(path)
    return ConfigError(f"{where}: this is not valid YAML ({getattr(error, 'problem', None) or error}).")


def without_ending(name: str) -> str:
    return re.sub(r"\.ya?ml$", "", name)


def find_file(folder: str, name: str) -> Path | None:
    """The config file of this name, with either ending."""
    paths = (os.path.join(folder, without_ending(name) + ending) for ending in (".yaml", ".yml"))
    found = [Path(path) for path in paths if os.path.isfile(path)]
    if len(found) == 2:
        raise ConfigError(f"{found[0].parent} holds both {found[0].name} and {found[1].name}. Remove or rename one.")
    return found[0] if found else None


def text_to_keep(path: Path, name: str) -> str:
    """A user's config file as a run stores it. A file with a secret is written anew, with a reference in its place."""
    content, package = _parsed(path, _bytes_of(path))
    if (concealed := secrets.concealed(content, name)) == content:
        return _COMMENT.sub(lambda comment: comment[1] + secrets.masked_values(comment[2]), decode(path))
    return (f"# @package {package}\n" if package else "") + OmegaConf.to_yaml(concealed)


def _bytes_of(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise ConfigError(f"{path} is larger than {MAX_BYTES:,} bytes, so it is no config file. Check the path.")
    return path.read_bytes()


@functools.lru_cache(maxsize=256)
def _parsed(path: Path, present_bytes: bytes) -> tuple[Any, str | None]:
    """The content, which callers must not change, and the `@package`. Cached until the file's bytes change."""
    text = read_text(path)
    # Hydra itself would ignore a `@package` line that follows any other line.
    package = _PACKAGE_LINE.search(text)
    try:
        _check_goal_counts(path, text)
        return OmegaConf.to_container(OmegaConf.create(text)), package[1] if package else None
    except (yaml.YAMLError, OmegaConfBaseException, AssertionError) as error:
        raise yaml_problem(path, error) from None


def _check_goal_counts(path: Path, text: str) -> None:
    """Refuses too many goals before OmegaConf reads them, which would take many seconds."""
    for key, value in flatten({"": yaml.CBaseLoader(text).get_single_data()}).items():
        if key.endswith(".goals") and isinstance(value, list) and len(value) > MAX_GOALS:
            check_goal_count(len(value), f"{path}: {key.lstrip('.')}")


def _with_plain_spaces(line: str) -> str:
    """Tabs and no-break spaces outside quotes become spaces. YAML rejects the former, and reads the latter as text."""
    parts = re.split(r"""("[^"]*"|'[^']*')""", line)
    parts[::2] = [part.replace("\t", "  ").replace("\xa0", " ") for part in parts[::2]]
    return "".join(parts).rstrip()


def _check_expanded_size(path: Path, text: str) -> None:
    """Counts the values without building them, since a few lines of aliases can stand for billions."""
    size_of_anchor: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []  # Each open list or mapping: its anchor, and the count at its start.
    count = 0
    try:
        for event in yaml.parse(text, yaml.CSafeLoader):
            if isinstance(event, yaml.AliasEvent):
                if any(anchor == event.anchor for anchor, _ in opened):
                    raise ConfigError(f"{path}: the alias *{event.anchor} stands inside its own value. Remove it.")
                count += size_of_anchor.get(event.anchor, 1)
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, start = opened.pop()
                size_of_anchor[anchor] = count - start
            elif isinstance(event, yaml.NodeEvent):
                if isinstance(event, yaml.CollectionStartEvent):
                    opened.append((event.anchor, count))
                count += 1
            if len(opened) > MAX_NESTING:
                raise ConfigError(f"{path} is nested more than {MAX_NESTING} deep. Check its brackets and indents.")
            if count > MAX_VALUES:
                raise ConfigError(f"{path} holds more than {MAX_VALUES:,} values, with its aliases. Make it smaller.")
    except yaml.YAMLError as error:
        raise yaml_problem(path, error) from None


class FileConfigSource(ConfigSource):
    """Replaces Hydra's reader of files. It keeps that class's name, since Hydra's workers register the reader again."""

    def __init__(self, provider: str, path: str) -> None:
        super().__init__(provider, path if "://" in path else f"file://{path}")

    @staticmethod
    def scheme() -> str:
        return "file"

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        return os.path.isdir(os.path.join(self.path, config_path))

    def is_config(self, config_path: str) -> bool:
        """A config.yaml in the user's folder belongs to their own application, and does not replace ours."""
        is_hidden = self.provider == OWN_PROVIDER and without_ending(config_path) == PRIMARY
        return not is_hidden and find_file(self.path, config_path) is not None

    def load_config(self, config_path: str) -> ConfigResult:
        path = find_file(self.path, config_path)
        assert path is not None
        content, package = _parsed(path, _bytes_of(path))
        # Hydra writes out whatever it is given, so it is given no secret.
        config = OmegaConf.create(secrets.concealed(content, without_ending(config_path)))
        if not config and not config_path.startswith("hydra/"):
            raise ConfigError(f"{path} is empty, so choosing it would change nothing. Fill it in, or restore it.")
        default_package = "_global_" if config_path.startswith(("experiment/", "recipe/")) else None
        header: Any = {"package": package or default_package}
        return ConfigResult(config=config, path=f"file://{self.path}", provider=self.provider, header=header)

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        names: list[str] = []
        for name in os.listdir(os.path.join(self.path, config_path)):
            self._list_add_result(names, os.path.join(config_path, name), name, results_filter)
        return sorted(set(names))
