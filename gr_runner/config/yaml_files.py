"""Reading YAML as editors really save it: with a byte-order mark, UTF-16, CRLF, tabs or a `.yml` ending."""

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

from gr_runner.config.base import MAX_NESTING
from gr_runner.config.goal_count import refuse_too_many_in_yaml
from gr_runner.errors import ConfigError
from gr_runner.tools import secrets
from gr_runner.types import Json

MAX_BYTES = 10_000_000
MAX_VALUES = 50_000  # Room for the most goals that a run takes.
OWN_PROVIDER = "command-line"
PRIMARY = "config"
_REMEMBERED_FILES = 256
_PACKAGE_LINE = re.compile(r"^ *# *@package +(\S+) *$", re.MULTILINE)
_COMMENT = re.compile(r"((?:^|\s)#+[ \t]*)(.*)", re.MULTILINE)


def decode(path: Path, most_bytes: int = MAX_BYTES) -> str:
    if path.stat().st_size > most_bytes:
        raise ConfigError(f"{path} is larger than {most_bytes:,} bytes, so it is no config file. Check the path.")
    text = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16"], preemptive_behaviour=False).best()
    if text is None:
        raise ConfigError(f"{path} is not UTF-8 text. Save the file as UTF-8.")
    return str(text)


def read_text(path: Path) -> str:
    lines = re.split(r"\r\n|\r|\n", decode(path).removesuffix("\x1a"))
    indents = [line[: len(line) - len(line.lstrip())] for line in lines if line.strip()[:1] not in ("", "#")]
    if any(i.startswith("\t") for i in indents) and any(i.startswith(" ") for i in indents):
        raise ConfigError(f"{path} indents with both tabs and spaces, so its nesting is ambiguous. Use spaces only.")
    text = "\n".join(_plain_spacing(line) for line in lines)
    _check_expansion(path, text)
    return text


def _check_expansion(path: Path, text: str) -> None:
    """Counts the values that the aliases stand for, without building them: a few lines can name billions."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []  # Each open list or mapping: its anchor, and the count at its start.
    count = 0
    try:
        for event in yaml.parse(text, yaml.CSafeLoader):
            if isinstance(event, yaml.AliasEvent):
                if any(anchor == event.anchor for anchor, _ in opened):
                    raise ConfigError(f"{path}: the alias *{event.anchor} stands inside its own value. Remove it.")
                count += sizes.get(event.anchor, 1)
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, start = opened.pop()
                sizes[anchor] = count - start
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


def _plain_spacing(line: str) -> str:
    """Tabs and no-break spaces outside quotes become spaces: YAML rejects the one and takes the other as text."""
    parts = re.split(r"""("[^"]*"|'[^']*')""", line)
    parts[::2] = [part.replace("\t", "  ").replace("\xa0", " ") for part in parts[::2]]
    return "".join(parts).rstrip()


def yaml_problem(path: Path, error: Exception) -> ConfigError:
    mark = getattr(error, "problem_mark", None)
    where = f"{path}, line {mark.line + 1}" if mark else str(path)
    return ConfigError(f"{where}: this is not valid YAML ({getattr(error, 'problem', None) or error}).")


class _ZooLoader(yaml.SafeLoader):
    """Safe YAML, plus the two Python tags that the RL Zoo writes. Any other tag is read as its name."""


def _python_tag(loader: yaml.SafeLoader, suffix: str, node: Any) -> Any:
    if suffix == "object/apply:collections.OrderedDict":
        pairs = loader.construct_sequence(node, deep=True)
        return dict(pairs[0]) if pairs else {}
    if suffix == "tuple":
        return loader.construct_sequence(node, deep=True)
    return suffix.partition(":")[2]


_ZooLoader.add_multi_constructor("tag:yaml.org,2002:python/", _python_tag)


def read_zoo_yaml(path: Path) -> Json:
    try:
        content = _ZooLoader(read_text(path)).get_single_data()
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise yaml_problem(path, error) from None
    if not isinstance(content, dict):
        raise ConfigError(f"{path} should hold a YAML mapping of names to values.")
    return content


def without_ending(name: str) -> str:
    return re.sub(r"\.ya?ml$", "", name)


def find_file(folder: str, name: str) -> Path | None:
    """With either ending."""
    paths = (os.path.join(folder, without_ending(name) + ending) for ending in (".yaml", ".yml"))
    found = [Path(path) for path in paths if os.path.isfile(path)]
    if len(found) == 2:
        raise ConfigError(f"{found[0].parent} holds both {found[0].name} and {found[1].name}. Remove or rename one.")
    return found[0] if found else None


@functools.lru_cache(maxsize=_REMEMBERED_FILES)
def _parsed(text: str, path: Path) -> Any:
    """Hydra reads a file anew for each composition. The result is shared, so it must not be changed."""
    refuse_too_many_in_yaml(text, path)
    try:
        return OmegaConf.to_container(OmegaConf.create(text))
    except (yaml.YAMLError, OmegaConfBaseException, AssertionError) as error:
        raise yaml_problem(path, error) from None


def text_to_keep(path: Path, name: str) -> str:
    """A user's config file as a run stores it. One with a secret is written anew, with a reference in its place."""
    text = read_text(path)
    content = _parsed(text, path)
    if (concealed := secrets.concealed(content, name)) == content:
        return _COMMENT.sub(lambda comment: comment[1] + secrets.masked_values(comment[2]), decode(path))
    package = _PACKAGE_LINE.search(text)
    return (f"{package[0]}\n" if package else "") + OmegaConf.to_yaml(concealed)


class FileConfigSource(ConfigSource):
    """Takes the place of Hydra's own. Hydra registers that again in workers, and objects unless the names match."""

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
        """A config.yaml in the user's folder is their own application's, and does not replace ours."""
        is_hidden = self.provider == OWN_PROVIDER and without_ending(config_path) == PRIMARY
        return not is_hidden and find_file(self.path, config_path) is not None

    def load_config(self, config_path: str) -> ConfigResult:
        path = find_file(self.path, config_path)
        assert path is not None
        text = read_text(path)
        # Hydra writes out whatever it is given, so it is given no secret.
        config = OmegaConf.create(secrets.concealed(_parsed(text, path), without_ending(config_path)))
        if not config and not config_path.startswith("hydra/"):
            raise ConfigError(f"{path} is empty, so choosing it would change nothing. Fill it in, or restore it.")
        # Hydra looks for the package only above the first other line, and says nothing if it comes later.
        package = _PACKAGE_LINE.search(text)
        whole_config = config_path.startswith(("experiment/", "recipe/"))
        header: Any = {"package": package[1] if package else "_global_" if whole_config else None}
        return ConfigResult(config=config, path=f"file://{self.path}", provider=self.provider, header=header)

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        names: list[str] = []
        for name in os.listdir(os.path.join(self.path, config_path)):
            self._list_add_result(names, os.path.join(config_path, name), name, results_filter)
        return sorted(set(names))
