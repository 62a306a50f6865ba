"""Hydra's composition: from overrides and YAML files to one DictConfig."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hydra.core.config_loader import ConfigLoader
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import Container, DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gr_runner.config.compositions import Compositions, overrides_of
from gr_runner.config.hydra_internals import new_loader, separate_hydra
from gr_runner.config.overrides import key_of, rewrite
from gr_runner.config.own_code import make_importable
from gr_runner.config.sections import flatten, inert, plain
from gr_runner.config.yaml_files import PRIMARY, find_file, text_to_keep, without_ending
from gr_runner.errors import ConfigError, did_you_mean
from gr_runner.tools import console, secrets
from gr_runner.types import Json

_PACKAGE = Path(__file__).resolve().parents[1]
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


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
        if unset := re.search(r"Environment variable '(\w+)' not found", str(error)):
            key = getattr(error, "full_key", None) or "The config"
            raise ConfigError(f"{key} reads the environment variable {unset[1]}, which is not set. Set it.") from None
        lines = [*str(error).strip().splitlines()[:3], *str(cause or "").splitlines()[:1]]
        raise ConfigError("\n".join(line for line in lines if "_type=" not in line)) from None


@dataclass(frozen=True)
class Composer:
    """Read the `${now:...}` and `${hydra:...}` of the configs that it returns inside `separate_hydra`."""

    config_dir: str | None = None
    config_name: str = PRIMARY
    config_path: str = str(BUILT_IN)
    data_config_dir: str | None = None
    """That of the run which made the stored episodes: their environment and its recipes may be there."""
    trusts_code: bool = False
    """Whether the user lets any code run that the folder in `data.path` holds or names."""
    composed_agents: dict[str, Json] = field(default_factory=dict, compare=False)
    """A sweep asks for the same few again and again, and each takes a whole composition."""
    _compositions: dict[str | None, Compositions] = field(default_factory=dict, compare=False)
    _file_keys: dict[tuple[object, ...], set[str]] = field(default_factory=dict, compare=False)
    _kept_texts: dict[Path, str] = field(default_factory=dict, compare=False)
    _noticed: set[Path] = field(default_factory=set, compare=False)

    @classmethod
    def of(cls, config_dir: str | os.PathLike[str] | None, trusts_code: bool = False) -> "Composer":
        folder = None if config_dir is None else os.path.abspath(os.path.expanduser(config_dir))
        return cls(folder, trusts_code=trusts_code)

    def also_searching(self, data_config_dir: str | None) -> "Composer":
        return dataclasses.replace(self, data_config_dir=data_config_dir)

    @property
    def _own_folders(self) -> list[str]:
        return [folder for folder in (self.config_dir, self.data_config_dir) if folder]

    def compositions(self) -> Compositions:
        if self.data_config_dir not in self._compositions:
            if self.config_dir is not None and not os.path.isdir(self.config_dir):
                raise ConfigError(f"--config-dir {self.config_dir} is not a folder.")
            for folder in self._own_folders:
                make_importable(folder)
            with separate_hydra():
                loader = new_loader(self.config_path, self._own_folders)
            self._compositions[self.data_config_dir] = Compositions(loader, self.config_name)
        return self._compositions[self.data_config_dir]

    def loader(self) -> ConfigLoader:
        return self.compositions().loader

    @separate_hydra()
    def options(self, group: str) -> list[str]:
        return list(self.compositions().options(group))

    @separate_hydra()
    def rewrite(self, overrides: Sequence[str], multirun: bool = False) -> list[str]:
        return rewrite(overrides, self.compositions().options, multirun)

    @separate_hydra()
    def compose(self, overrides: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        """`overrides` are in Hydra's own grammar, as `rewrite` returns them."""
        with explained():
            try:
                config = self.compositions().compose(overrides, mode)
            except (HydraException, OmegaConfBaseException):
                raise
            except ValueError as error:  # Hydra's plain one, for a malformed defaults list or group override.
                raise HydraException(f"{error}. Correct that override, or the file's `defaults`.") from None
            except RecursionError:
                raise ConfigError(
                    "A file of yours includes itself through its `defaults`. "
                    "To build on a built-in file, give yours another name."
                ) from None
        if self._own_folders:
            for group, option in config.hydra.runtime.choices.items():
                self._notice_replacement(f"{group.partition('@')[0]}/{option}")
        _settle_tracking_uri(config)
        return config

    def compose_typed(self, overrides: Sequence[str]) -> DictConfig:
        return self.compose(self.rewrite(overrides))

    def file(self, name: str) -> Json:
        """One file's own content, such as that of `mode/suffix`."""
        with explained():
            return {key: value for key, value in plain(self._read(name)).items() if key != "defaults"}

    @separate_hydra()
    def _read(self, name: str) -> Container:
        """Empty for a config that only `hydra.searchpath` leads to."""
        source = next((source for source in self.loader().get_sources() if source.is_config(name)), None)
        return source.load_config(name).config if source else OmegaConf.create()

    @separate_hydra()
    def stated_keys(self, config: DictConfig, in_any_own_file: bool = False, references: bool = True) -> set[str]:
        """The keys and groups that the user set, by typing them or in an experiment file.

        Unless `references`, those are left out whose value in a file only follows another key, as `${seed}` does.
        """
        overrides = overrides_of(config)
        stated = {key_of(override) for override in overrides}
        has_experiment = config.hydra.runtime.choices.get("experiment") is not None or self.config_name != PRIMARY
        if not has_experiment and not in_any_own_file:
            return stated
        for default in self.compositions().defaults(overrides):
            name = str(default.config_path)
            is_users = name.startswith("experiment/") or (default.primary and name != PRIMARY)
            is_users |= in_any_own_file and self._own_file(name) is not None
            if is_users:
                stated |= self._keys_in(name, references)
        return stated

    def _keys_in(self, name: str, references: bool) -> set[str]:
        if (request := (self.data_config_dir, name, references)) not in self._file_keys:
            content = plain(self._read(name), resolve=False)
            groups = [key for entry in content.pop("defaults", ()) if isinstance(entry, dict) for key in entry]
            keys = {key for key, value in flatten(content).items() if references or not _follows_a_key(value)}
            self._file_keys[request] = keys | {key.split()[-1].partition("@")[0].lstrip("/") for key in groups}
        return self._file_keys[request]

    @separate_hydra()
    def own_files(self, config: DictConfig, further: Sequence[str]) -> dict[str, str]:
        """The text of each file of the user's that `config` was composed from, or that `further` names."""
        if not self._own_folders and self.config_path == str(BUILT_IN):
            return {}
        composed = [str(default.config_path) for default in self.compositions().defaults(overrides_of(config))]
        files = {}
        for name in dict.fromkeys(map(without_ending, [*composed, *further])):
            if path := self._own_file(name):
                if path not in self._kept_texts:
                    self._kept_texts[path] = text_to_keep(path, name)
                files[f"{name}{path.suffix}"] = self._kept_texts[path]
        return files

    def _own_file(self, name: str) -> Path | None:
        """The user's file that Hydra reads under this name, if there is one."""
        folders = [] if name == PRIMARY else self._own_folders
        folders += [] if self.config_path == str(BUILT_IN) else [self.config_path]
        return next(filter(None, (find_file(folder, name) for folder in folders)), None)

    def _notice_replacement(self, name: str) -> None:
        own, built_in = self._own_file(name), find_file(self.config_path, name)
        if own and built_in and own not in self._noticed and own.read_bytes() != built_in.read_bytes():
            self._noticed.add(own)
            console.say(f"Using your {own}. To use the built-in {name} instead, rename your file.")


def _follows_a_key(value: object) -> bool:
    return re.search(r"\$\{[^:{}]*\}", str(value)) is not None


def _settle_tracking_uri(config: DictConfig) -> None:
    """Without its password, and with no relative path, which would follow `hydra.job.chdir` into the run folder."""
    with explained():
        uri = OmegaConf.select(config, "tracking.uri") if isinstance(config.get("tracking"), DictConfig) else None
    if not isinstance(uri, str):
        return
    uri = secrets.revealed(uri, "tracking.uri")
    if uri.startswith("sqlite"):
        uri = _with_absolute_database(uri)
    config.tracking.uri = inert(secrets.stash_password(uri))


def _with_absolute_database(uri: str) -> str:
    scheme, separator, place = uri.partition(":///")
    if not separator or os.path.isabs(place) or place.startswith((":memory:", "file:")):
        return uri
    start = str(Path.home()) if place.startswith("~/") else os.getcwd()
    return scheme + separator + os.path.join(start.replace("%", "%25").replace("?", "%3F"), place.removeprefix("~/"))
