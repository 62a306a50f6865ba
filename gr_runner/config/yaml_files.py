"""Reading YAML as editors really save it: with a byte-order mark, UTF-16, CRLF, tabs or a `.yml` ending."""

import codecs
import functools
import hashlib
import os
import re
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.core_plugins import file_config_source
from hydra.plugins.config_source import ConfigResult
from omegaconf import Container, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gr_runner.config.base import MAX_NESTING
from gr_runner.config.copying import copied
from gr_runner.config.goal_count import refuse_too_many_in_yaml
from gr_runner.config.reserved_names import RESERVED
from gr_runner.errors import ConfigError
from gr_runner.types import Json

MAX_BYTES = 10_000_000
MAX_VALUES = 50_000  # Room for the most goals that a run takes.
_QUICKEST_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
OWN_PROVIDER = "command-line"
TEXT_DIGEST = "text_digest"
"""In the header of a config that was read from a file."""
_REMEMBERED_FILES = 256


def decode(path: Path, most_bytes: int = MAX_BYTES) -> str:
    if path.stat().st_size > most_bytes:
        raise ConfigError(f"{path} is larger than {most_bytes:,} bytes, so it is no config file. Check the path.")
    content = path.read_bytes()
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise ConfigError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None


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
        for event in yaml.parse(text, _QUICKEST_PARSER):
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


@functools.lru_cache(maxsize=_REMEMBERED_FILES)
def _parsed_file(path: Path, digest: str) -> tuple[str, Container]:
    """Its text and its config, which is shared. `digest` tells edits apart."""
    text = read_text(path)
    refuse_too_many_in_yaml(text, path)
    try:
        return text, OmegaConf.create(text)
    except (yaml.YAMLError, OmegaConfBaseException, AssertionError) as error:
        raise yaml_problem(path, error) from None


class FileConfigSource(file_config_source.FileConfigSource):
    """Takes the place of Hydra's own. Hydra registers that again in workers, and objects unless the names match."""

    def _normalize_file_name(self, filename: str) -> str:  # type: ignore[override]
        stem = re.sub(r"\.ya?ml$", "", filename)
        found = [name for name in (f"{stem}.yaml", f"{stem}.yml") if os.path.isfile(os.path.join(self.path, name))]
        if len(found) == 2:
            raise ConfigError(f"{self.path} holds both {found[0]} and {found[1]}. Remove or rename one.")
        return found[0] if found else f"{stem}.yaml"

    def is_config(self, config_path: str) -> bool:
        """The user's folder is searched first, but not for the names that have always been ours."""
        is_reserved = self.provider == OWN_PROVIDER and re.sub(r"\.ya?ml$", "", config_path) in RESERVED
        return not is_reserved and super().is_config(config_path)

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        digest = hashlib.sha256(decode(path).encode()).hexdigest()
        text, parsed = _parsed_file(path, digest)
        config = copied(parsed)
        if not config and not config_path.startswith("hydra/"):
            raise ConfigError(f"{path} is empty, so choosing it would change nothing. Fill it in, or restore it.")
        # Hydra looks for the package only above the first other line, and says nothing if it comes later.
        package = re.search(r"^ *# *@package +(\S+) *$", text, re.MULTILINE)
        whole_config = config_path.startswith(("experiment/", "recipe/"))
        header: Any = {"package": package[1] if package else "_global_" if whole_config else None}
        header[TEXT_DIGEST] = digest
        return ConfigResult(config=config, path=f"file://{self.path}", provider=self.provider, header=header)
