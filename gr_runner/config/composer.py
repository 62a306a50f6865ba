"""Hydra's composition: from overrides and YAML files to one DictConfig."""

import contextlib
import dataclasses
import os
import re
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from hydra import version as hydra_version
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.utils import JobRuntime, setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gr_runner.config.loader import Loader
from gr_runner.config.overrides import key_of, rewrite
from gr_runner.config.own_code import make_importable
from gr_runner.config.reserved_names import RESERVED
from gr_runner.config.sections import flatten, inert, plain
from gr_runner.config.yaml_files import OWN_PROVIDER, FileConfigSource, decode
from gr_runner.errors import ConfigError, did_you_mean
from gr_runner.tools import console, secrets
from gr_runner.types import Json

_PACKAGE = Path(__file__).resolve().parents[1]
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
_SQLITE = "sqlite:///"


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Turn Hydra's and OmegaConf's complaints into ours."""
    try:
        yield
    except MissingConfigException as error:
        name = (error.missing_cfg_file or "").rpartition("/")[2]
        options = f"\nThe options: {', '.join(error.options)}." if error.options else ""
        hint = did_you_mean(name, error.options or [])
        raise ConfigError(f"There is no config '{error.missing_cfg_file}'.{hint}{options}") from None
    except (HydraException, OmegaConfBaseException) as error:
        cause = error.__cause__
        if isinstance(cause, ConfigError):
            raise cause from None
        lines = [*str(error).strip().splitlines()[:3], *str(cause or "").splitlines()[:1]]
        raise ConfigError("\n".join(line for line in lines if "_type=" not in line)) from None


def overrides_of(config: DictConfig) -> list[str]:
    """As they were given. Reading the list itself would resolve each `${...}` in them."""
    return [str(override) for override in cast(list[object], OmegaConf.to_container(config.hydra.overrides.task))]


@dataclass(frozen=True)
class Composer:
    """Composes without Hydra's global instance, so it also works inside another Hydra application."""

    config_dir: str | None = None
    config_name: str = "config"
    config_path: str = str(BUILT_IN)
    data_config_dir: str | None = None
    """That of the run which made the stored episodes: their environment and its recipes may be there."""
    composed_agents: dict[str, Json] = field(default_factory=dict, compare=False)
    """A sweep asks for the same few again and again, and each takes a whole composition."""
    _loaders: dict[str | None, Loader] = field(default_factory=dict, compare=False)
    _noticed: set[Path] = field(default_factory=set, compare=False)

    @classmethod
    def of(cls, config_dir: str | os.PathLike[str] | None) -> "Composer":
        return cls(None if config_dir is None else os.path.abspath(os.path.expanduser(config_dir)))

    def also_searching(self, data_config_dir: str | None) -> "Composer":
        return dataclasses.replace(self, data_config_dir=data_config_dir)

    def loader(self) -> Loader:
        if self.data_config_dir not in self._loaders:
            self._loaders[self.data_config_dir] = self._new_loader()
        return self._loaders[self.data_config_dir]

    def _new_loader(self) -> Loader:
        hydra_version.setbase("1.3")
        setup_globals()
        OmegaConf.register_new_resolver("unique", lambda: uuid.uuid4().hex[:6], replace=True, use_cache=True)
        JobRuntime().set("name", "gr-runner")
        search_path = create_config_search_path(f"file://{self.config_path}")
        SourcesRegistry.instance().types["file"] = FileConfigSource
        if self.config_dir is not None and not os.path.isdir(self.config_dir):
            raise ConfigError(f"--config-dir {self.config_dir} is not a folder.")
        # A --config-path takes the place of the built-in files, and none of its own is ever outranked.
        comes_before = SearchPathQuery(provider="main" if self.config_path == str(BUILT_IN) else "schema")
        for folder in filter(None, (self.config_dir, self.data_config_dir)):
            search_path.prepend(OWN_PROVIDER, f"file://{folder}", comes_before)
            make_importable(folder)
        return Loader(search_path)

    def options(self, group: str) -> list[str]:
        return self.loader().get_group_options(group)

    def rewrite(self, overrides: Sequence[str], multirun: bool = False) -> list[str]:
        return rewrite(overrides, self.loader().get_group_options, multirun)

    def compose(self, overrides: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        """`overrides` are in Hydra's own grammar, as `rewrite` returns them."""
        with explained():
            try:
                config = self.loader().load_configuration(self.config_name, list(overrides), mode)
            except (HydraException, OmegaConfBaseException):
                raise
            except ValueError as error:  # Hydra's plain one, for a malformed defaults list or group override.
                raise HydraException(f"{error}. Correct that override, or the file's `defaults`.") from None
        for group, option in config.hydra.runtime.choices.items():
            self._check_name(f"{group.partition('@')[0]}/{option}")
        _settle_tracking_uri(config)
        return config

    def compose_typed(self, overrides: Sequence[str]) -> DictConfig:
        return self.compose(self.rewrite(overrides))

    def with_pair(self, config: DictConfig) -> DictConfig:
        """Composed again with the overrides that `pair` names, if it names any."""
        with explained():
            if config.get("pair") is None:
                return config
            pairs, name = plain(config.pairs) if isinstance(config.get("pairs"), DictConfig) else {}, str(config.pair)
        # YAML reads an unquoted 0.10 as the number 0.1.
        found = [key for key in pairs if str(key) == name] or [key for key in pairs if key == _as_number(name)]
        if not found:
            known = ", ".join(map(str, pairs)) or "none are defined"
            raise ConfigError(f"pair={name} is not among `pairs`: {known}.")
        listed = pairs[found[0]]
        if not isinstance(listed, list) or not all(isinstance(override, str) for override in listed):
            raise ConfigError(f"pairs.{name} should be a list of overrides, such as [env=parking, algorithm=td3].")
        return self.compose([*self.rewrite(listed), *overrides_of(config)])

    def file(self, name: str) -> Json:
        """One file's own content, such as that of `mode/suffix`."""
        with explained():
            found = self.loader().read(name)
            assert found is not None
            return plain(found.config)

    def stated_keys(self, config: DictConfig, in_any_own_file: bool = False) -> set[str]:
        """The keys and groups that the user set, by typing them or in an experiment file."""
        overrides, loader = overrides_of(config), self.loader()
        stated = {key_of(override) for override in overrides}
        has_experiment = config.hydra.runtime.choices.get("experiment") is not None or self.config_name != "config"
        if not has_experiment and not in_any_own_file:
            return stated
        for default in loader.defaults(self.config_name, overrides):
            name = str(default.config_path)
            is_users = name.startswith("experiment/") or (default.primary and name != "config")
            is_users |= in_any_own_file and not (BUILT_IN / f"{name}.yaml").is_file()
            if is_users and (found := loader.read(name)):
                stated |= set(flatten(plain(found.config, resolve=False)))
                stated |= {str(getattr(entry, "group", "")).lstrip("/") for entry in found.defaults_list or ()}
        return stated

    def own_files(self, config: DictConfig, further: Sequence[str]) -> dict[str, str]:
        """The text of each file of the user's that `config` was composed from, or that `further` names."""
        folders = [Path(folder) for folder in (self.config_dir, self.data_config_dir) if folder]
        folders += [] if self.config_path == str(BUILT_IN) else [Path(self.config_path)]
        if not folders:
            return {}
        overrides = overrides_of(config)
        defaults = self.loader().defaults(self.config_name, overrides)
        files = {}
        for name in dict.fromkeys([*(str(default.config_path) for default in defaults), *further]):
            stem = re.sub(r"\.ya?ml$", "", name)
            paths = [folder / f"{stem}{ending}" for folder in folders for ending in (".yaml", ".yml")]
            is_read = stem not in RESERVED or self.config_path != str(BUILT_IN)
            if is_read and (path := next(filter(Path.is_file, paths), None)):
                files[f"{stem}{path.suffix}"] = secrets.masked(decode(path))
        return files

    def _check_name(self, name: str) -> None:
        """Where a user's file and a built-in share a name, one of them is not read."""
        built_in = Path(self.config_path, f"{name}.yaml")
        if self.config_dir is None or not built_in.is_file():
            return
        for own in (Path(self.config_dir, f"{name}.yaml"), Path(self.config_dir, f"{name}.yml")):
            if not own.is_file() or own.read_bytes() == built_in.read_bytes():
                continue
            if name in RESERVED or self.config_path != str(BUILT_IN):
                raise ConfigError(
                    f"{own} is shadowed by the built-in {name}, and would be ignored. "
                    f"Rename your file, for example to my_{own.name}, and select it by that name."
                )
            if own not in self._noticed:
                self._noticed.add(own)
                console.say(f"Using your {own}. To use the built-in {name} instead, rename your file.")


def _settle_tracking_uri(config: DictConfig) -> None:
    """Without its password, and with no relative path, which would follow `hydra.job.chdir` into the run folder."""
    with explained():
        uri = OmegaConf.select(config, "tracking.uri") if isinstance(config.get("tracking"), DictConfig) else None
    if not isinstance(uri, str):
        return
    if (database := uri.removeprefix(_SQLITE)) != uri and not os.path.isabs(database):
        start = str(Path.home()) if database.startswith("~/") else os.getcwd()
        uri = _SQLITE + os.path.join(start.replace("%", "%25").replace("?", "%3F"), database.removeprefix("~/"))
    config.tracking.uri = inert(secrets.put_away(uri))


def _as_number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
