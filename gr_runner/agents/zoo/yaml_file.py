"""Reads the RL Zoo's YAML files, which hold Python tags, without running any code."""

from pathlib import Path
from typing import Any

import yaml

from gr_runner.config.composing.yaml_files import read_text, yaml_problem
from gr_runner.errors import ConfigError
from gr_runner.types import Json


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
