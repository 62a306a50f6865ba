"""Caches Hydra's compositions. Each one is slow, and the jobs of a sweep mostly choose the same files."""

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any, cast

import cloudpickle
from hydra.core.config_loader import ConfigLoader
from hydra.errors import ConfigCompositionException
from hydra.types import RunMode
from omegaconf import Container, DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gr_runner.config.composing.hydra_internals import get_overrides_dirname, store_recognizers
from gr_runner.config.composing.overrides import key_of, parsed_override
from gr_runner.tools import secrets
from gr_runner.types import Json


def overrides_of(config: DictConfig, kind: str = "task") -> list[str]:
    """The overrides of the `task` or of `hydra`, as given. Indexing Hydra's list would resolve each `${...}`."""
    return [str(override) for override in cast(list[object], OmegaConf.to_container(config.hydra.overrides[kind]))]


class Compositions:
    """The cache of one command, so that the next command sees edited files. Use it inside `separate_hydra`."""

    def __init__(self, loader: ConfigLoader, config_name: str, recognizers: Mapping[str, Json]) -> None:
        """`recognizers` are further options of that group, which have no file."""
        self._loader, self._config_name, self._recognizers = loader, config_name, recognizers
        # Unpickling is several times faster than deepcopy. Plain pickle fails on the classes of Hydra's plugins.
        self._pickled: dict[tuple[object, ...], bytes] = {}
        self._file_names: dict[tuple[str, ...], list[str]] = {}
        self.options = functools.cache(lambda group: self.loader.get_group_options(group))
        self.file = functools.cache(self._read_file)

    def __reduce__(self) -> tuple[Any, ...]:
        """Launchers pickle this object with every job, so the cached configs are left out."""
        return Compositions, (self._loader, self._config_name, self._recognizers)

    @property
    def loader(self) -> ConfigLoader:
        """With `hydra.searchpath`, the loader reads the current block's store in place of the one it was made with."""
        store_recognizers(self._recognizers)
        return self._loader

    def compose(self, overrides: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        """Composes each choice of files once, and applies the overrides that only set a value to a copy."""
        choices, changes = _split(overrides)
        key = (mode, os.getcwd(), *choices)
        if key not in self._pickled:
            self._pickled[key] = cloudpickle.dumps(self.loader.load_configuration(self._config_name, choices, mode))
        config: DictConfig = cloudpickle.loads(self._pickled[key])
        for change in changes:
            try:
                OmegaConf.update(config, key_of(change), parsed_override(change).value(), force_add=True)
            except OmegaConfBaseException as error:
                raise ConfigCompositionException(f"Error merging override {change}") from error
        _note_overrides(config.hydra, overrides)
        return config

    def file_names(self, overrides: Sequence[str]) -> list[str]:
        """The files that these overrides compose, in their order."""
        choices = _split(overrides)[0]
        if (key := tuple(choices)) not in self._file_names:
            defaults = self.loader.compute_defaults_list(self._config_name, choices, RunMode.RUN).defaults
            self._file_names[key] = [str(default.config_path) for default in defaults]
        return self._file_names[key]

    def _read_file(self, name: str) -> Container:
        """Empty for a file that only `hydra.searchpath` leads to."""
        source = next((source for source in self.loader.get_sources() if source.is_config(name)), None)
        return source.load_config(name).config if source else OmegaConf.create()

    def load_sweep_config(self, sweep_config: DictConfig, job_overrides: Sequence[str]) -> DictConfig:
        """The one method that Hydra's launchers call on a loader."""
        config = self.compose([*overrides_of(sweep_config, "hydra"), *job_overrides])
        OmegaConf.copy_cache(sweep_config, config)  # So that `${now:...}` is the same in every job.
        return config


def _split(overrides: Sequence[str]) -> tuple[list[str], list[str]]:
    """The overrides that Hydra must see, and those that only set a value, which can be done afterwards."""
    # A section that also has a deletion, or any override without `++`, is left to Hydra, since their order matters.
    ordered = {_section(text) for text in overrides if "." in key_of(text) and not text.startswith("++")} - {"hydra"}
    choices, changes = [], []
    for text in overrides:
        parsed = parsed_override(text)
        sets_value = parsed.is_force_add() and not parsed.is_sweep_override() and parsed.package is None
        is_independent = _section(text) not in ordered and key_of(text) != "hydra.searchpath"
        if sets_value and is_independent:
            changes.append(text)
        else:
            choices.append(text)
    return choices, changes


def _section(override: str) -> str:
    return key_of(override).partition(".")[0]


def _note_overrides(hydra: DictConfig, overrides: Sequence[str]) -> None:
    """Fills in what Hydra derives from all the overrides."""
    hydra.overrides.hydra = [text for text in overrides if parsed_override(text).is_hydra_override()]
    hydra.overrides.task = task = [text for text in overrides if not parsed_override(text).is_hydra_override()]
    job, naming = hydra.job, hydra.job.config.override_dirname
    parsed = [parsed_override(text) for text in task]
    folder_name = get_overrides_dirname(parsed, naming.exclude_keys, naming.item_sep, naming.kv_sep)
    job.override_dirname = secrets.REFERENCE.sub(r"\1", folder_name)  # Resolved, it would put a secret in a path.
    for name in job.env_copy:  # Only the names are kept, since Hydra writes its own config to disk.
        OmegaConf.update(job, "env_set", {name: f"${{oc.env:{name}}}"}, force_add=True)
