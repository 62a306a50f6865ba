"""Hydra's config loader, made to do each piece of work once. A sweep composes the same files for every job."""

import copy
import dataclasses
import functools
import os
from typing import cast

import omegaconf.base
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.config_repository import CachingConfigRepository, ConfigRepository, IConfigRepository
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.default_element import ResultDefault
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.types import Override
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, grammar_parser, open_dict

from gr_runner.config.copying import copied
from gr_runner.config.overrides import parsed_override
from gr_runner.config.sections import plain
from gr_runner.config.yaml_files import TEXT_DIGEST

_MOST_COMPOSITIONS = _MOST_INTERPOLATIONS = 512
_SEARCH_PATH = "hydra.searchpath"
_INSTALLED_SOURCES = ("pkg", "structured")

_compositions: dict[tuple[object, ...], DictConfig] = {}
"""By the content of their files, so an edited file is never answered from here."""
_hydras_own: dict[tuple[str, str, str], ConfigResult | None] = {}

# OmegaConf parses an interpolation anew each time that it is read. It only reads the tree that comes of it.
omegaconf.base.parse = functools.lru_cache(maxsize=_MOST_INTERPOLATIONS)(grammar_parser.parse)


class Loader(ConfigLoaderImpl):
    """One serves one command: it reads each file once."""

    def __init__(self, search_path: ConfigSearchPath) -> None:
        super().__init__(search_path)
        self._repositories: dict[tuple[str | None, ...], CachingConfigRepository] = {}
        self._chosen: dict[tuple[object, ...], DictConfig] = {}
        self._defaults: dict[tuple[object, ...], list[ResultDefault]] = {}

    def __getstate__(self) -> dict[str, object]:
        """Launchers send it along with every job."""
        return {**vars(self), "_repositories": {}, "_chosen": {}, "_defaults": {}}

    def defaults(self, config_name: str, overrides: list[str]) -> list[ResultDefault]:
        """The files that these overrides compose, in their order."""
        choices = self._split(config_name, overrides)[0]
        key = (config_name, *choices)
        if key not in self._defaults:
            self._defaults[key] = self.compute_defaults_list(config_name, choices, RunMode.RUN).defaults
        return self._defaults[key]

    def read(self, name: str) -> ConfigResult | None:
        """One file. The result is shared, so it must not be changed."""
        return self._parse_overrides_and_create_caching_repo(None, [])[1].load_config(name)

    def _load_configuration_impl(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        from_shell: bool = True,
        validate_sweep_overrides: bool = True,
    ) -> DictConfig:
        """Hydra composes each choice of files once. The other overrides are then applied to a copy."""
        self.ensure_main_config_source_available()
        parsed = [parsed_override(override) for override in overrides]
        if validate_sweep_overrides:
            self.validate_sweep_overrides_legal(parsed, run_mode, from_shell)
        choices, changes = self._split(config_name, overrides)
        key = (config_name, run_mode, os.getcwd(), *choices)
        if key not in self._chosen:
            self._chosen[key] = super()._load_configuration_impl(config_name, choices, run_mode, from_shell, False)
        config = copied(self._chosen[key])
        self._apply_overrides_to_config(changes, config)
        _note_overrides(config.hydra, parsed)
        return config

    def _split(self, config_name: str | None, overrides: list[str]) -> tuple[list[str], list[Override]]:
        """Those that choose files, and those that change a value."""
        parsed, repository = self._parse_overrides_and_create_caching_repo(config_name, overrides)
        choices, changes = [], []
        for text, override in zip(overrides, parsed, strict=True):
            if override.is_sweep_override():  # Only a job has one value for it.
                continue
            names_option = repository.group_exists(override.key_or_group) and not isinstance(override.value(), dict)
            if names_option or override.key_or_group == _SEARCH_PATH:
                choices.append(text)
            else:
                changes.append(override)
        return choices, changes

    def _parse_overrides_and_create_caching_repo(
        self, config_name: str | None, overrides: list[str]
    ) -> tuple[list[Override], CachingConfigRepository]:
        parsed = [parsed_override(override) for override in overrides]
        key = (config_name, *(one.input_line for one in parsed if one.key_or_group == _SEARCH_PATH))
        if key not in self._repositories:
            repository = _Repository(self.repository)
            self._process_config_searchpath(config_name, parsed, repository)
            self._repositories[key] = repository
        return parsed, self._repositories[key]

    def _compose_config_from_defaults_list(self, defaults: list[ResultDefault], repo: IConfigRepository) -> DictConfig:
        assert isinstance(repo, _Repository)
        contents = [repo.content_key(str(default.config_path)) for default in defaults]
        key = (*contents, *(default.package for default in defaults))
        if key in _compositions:
            return copied(_compositions[key])
        # Merging uses up what it is given, so it gets copies of its own.
        config = super()._compose_config_from_defaults_list(defaults, _Repository(repo.delegate))
        if None not in contents:
            if len(_compositions) >= _MOST_COMPOSITIONS:
                del _compositions[next(iter(_compositions))]
            _compositions[key] = copied(config)
        return config


def _copied_result(result: ConfigResult) -> ConfigResult:
    defaults = copy.deepcopy(result.defaults_list)
    return dataclasses.replace(result, config=copied(result.config), header=dict(result.header), defaults_list=defaults)


def _note_overrides(hydra: DictConfig, overrides: list[Override]) -> None:
    """What Hydra itself derives from them."""
    task = [override for override in overrides if not override.is_hydra_override()]
    noted, job = hydra.overrides, hydra.job
    for name, its_overrides in (("task", task), ("hydra", [each for each in overrides if each.is_hydra_override()])):
        if (lines := [override.input_line for override in its_overrides]) or noted[name]:
            noted[name] = lines
    naming = plain(job.config.override_dirname)
    job.override_dirname = get_overrides_dirname(task, naming["exclude_keys"], naming["item_sep"], naming["kv_sep"])
    for name in job.env_copy:
        with open_dict(hydra):
            job.env_set[name] = os.environ[name]


class _Repository(CachingConfigRepository):
    def __init__(self, delegate: IConfigRepository) -> None:
        super().__init__(delegate)
        self._has_group = functools.cache(self.delegate.group_exists)
        self._has_config = functools.cache(self.delegate.config_exists)
        self._options = functools.cache(self.delegate.get_group_options)
        self._installed_key = functools.cache(self._key_if_hydras_own)

    def initialize_sources(self, config_search_path: ConfigSearchPath) -> None:
        super().initialize_sources(config_search_path)
        for remembered in (self._has_group, self._has_config, self._options, self._installed_key):
            remembered.cache_clear()

    def group_exists(self, config_path: str) -> bool:
        return self._has_group(config_path)

    def config_exists(self, config_path: str) -> bool:
        return self._has_config(config_path)

    def get_group_options(self, group_name: str, results_filter: ObjectType | None = ObjectType.CONFIG) -> list[str]:
        return list(self._options(group_name, results_filter))

    def load_config(self, config_path: str) -> ConfigResult | None:
        place = f"config_path={config_path}"
        if place not in self.cache and (key := self._installed_key(config_path)):
            if key not in _hydras_own:
                _hydras_own[key] = self.delegate.load_config(config_path)
            self.cache[place] = (own := _hydras_own[key]) and _copied_result(own)
        return super().load_config(config_path)

    def content_key(self, config_path: str) -> object:
        """Equal for equal content. None for a config that a program has stored, and may replace."""
        loaded = self.load_config(config_path)
        if loaded is not None and TEXT_DIGEST in loaded.header:
            return config_path, loaded.header[TEXT_DIGEST]
        return self._installed_key(config_path)

    def _key_if_hydras_own(self, config_path: str) -> tuple[str, str, str] | None:
        if not config_path.startswith("hydra/"):
            return None
        source = cast(ConfigRepository, self.delegate)._find_object_source(config_path, ObjectType.CONFIG)
        if source is None or source.scheme() not in _INSTALLED_SOURCES:
            return None
        return source.scheme(), source.path, config_path
