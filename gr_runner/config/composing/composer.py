"""Composes overrides and YAML files into one DictConfig, with Hydra."""

import contextlib
import dataclasses
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from hydra.core.config_loader import ConfigLoader
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gr_runner.config.composing.compositions import Compositions, overrides_of
from gr_runner.config.composing.hydra_internals import new_loader, separate_hydra, store_recognizers
from gr_runner.config.composing.overrides import key_of, rewrite
from gr_runner.config.composing.yaml_files import PRIMARY, find_file, text_to_keep, without_ending
from gr_runner.config.sections import escape_interpolations, plain
from gr_runner.config.stated_keys import StatedKeys, keys_set_by
from gr_runner.errors import ConfigError, did_you_mean
from gr_runner.tools import console, secrets
from gr_runner.types import Json

_PACKAGE = Path(__file__).resolve().parents[2]
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
"""gr_runner's own config folder: inside the package in a wheel, and beside it in a checkout."""


def make_importable(*config_dirs: str | None) -> None:
    """Puts config folders on `sys.path`, since the classes that a user's YAML names may lie beside it."""
    for config_dir in config_dirs:
        if config_dir is not None and config_dir not in sys.path:
            sys.path.append(config_dir)


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Turns the errors of Hydra and OmegaConf into a short ConfigError."""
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
        message = "\n".join(line for line in lines if "_type=" not in line)
        # That may leave nothing, as for `~actor=[]`, where Hydra's only line shows its internals.
        raise ConfigError(message or "Hydra cannot apply one of the overrides. Write each as key=value.") from None


class ObjectOption(Protocol):
    """A recognizer that the user passed as a Python object. It counts as one more option of the group `recognizer`."""

    @property
    def name(self) -> str:
        """As the user gave it. The option's own name lacks the characters that an override cannot hold."""

    @property
    def option(self) -> Json:
        """What its YAML file would hold."""

    @property
    def parameters(self) -> list[str]:
        """The keys below `recognizer` that it takes."""


@dataclass(frozen=True)
class Composer:
    """Composes the configs of one command. Their `${now:...}` and `${hydra:...}` resolve only in `separate_hydra`."""

    config_dir: str | None = None
    config_name: str = PRIMARY
    config_path: str = str(BUILT_IN)
    data_config_dir: str | None = None
    """With `data.path`, the config folder of the run that made the episodes. It may hold their environment's files."""
    trusts_code: bool = False
    """Whether the user allows any code to run that the folder in `data.path` holds or names."""
    objects: Mapping[str, ObjectOption] = field(default_factory=dict, compare=False)
    _compositions: dict[str | None, Compositions] = field(default_factory=dict, compare=False)
    _announced_files: set[Path] = field(default_factory=set, compare=False)

    @classmethod
    def of(cls, config_dir: str | os.PathLike[str] | None, trusts_code: bool = False) -> "Composer":
        folder = None if config_dir is None else os.path.abspath(os.path.expanduser(config_dir))
        return cls(folder, trusts_code=trusts_code)

    def afresh(self) -> "Composer":
        """The same composer with nothing cached, for another process or after a config file was written."""
        return dataclasses.replace(self, _compositions={})

    def also_searching(self, data_config_dir: str | None) -> "Composer":
        return dataclasses.replace(self, data_config_dir=data_config_dir)

    @property
    def _own_folders(self) -> list[str]:
        return [folder for folder in (self.config_dir, self.data_config_dir) if folder]

    def compositions(self) -> Compositions:
        if self.data_config_dir not in self._compositions:
            if self.config_dir is not None and not os.path.isdir(self.config_dir):
                raise ConfigError(f"--config-dir {self.config_dir} is not a folder.")
            make_importable(*self._own_folders)
            options = {name: each.option for name, each in self.objects.items()}
            with separate_hydra():
                store_recognizers(options)
                loader = new_loader(self.config_path, self._own_folders)
            self._compositions[self.data_config_dir] = Compositions(loader, self.config_name, options)
        return self._compositions[self.data_config_dir]

    def loader(self) -> ConfigLoader:
        return self.compositions().loader

    @separate_hydra()
    def options(self, group: str) -> list[str]:
        return list(self.compositions().options(group))

    @separate_hydra()
    def rewrite(self, overrides: Sequence[str], multirun: bool = False) -> list[str]:
        """Translates overrides, as people type them, into Hydra's grammar."""
        return rewrite(overrides, self.compositions().options, multirun)

    @separate_hydra()
    def compose(self, overrides: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        """`overrides` are in Hydra's own grammar, as `rewrite` returns them."""
        with explained():
            try:
                config = self.compositions().compose(overrides, mode)
            except (HydraException, OmegaConfBaseException):
                raise
            except ValueError as error:  # Hydra raises this for a malformed defaults list or group override.
                raise HydraException(f"{error}. Correct that override, or the file's `defaults`.") from None
            except RecursionError:
                raise ConfigError(
                    "A file of yours includes itself through its `defaults`. "
                    "To build on a built-in file, give yours another name."
                ) from None
            _normalize_tracking_uri(config)
        if self._own_folders:
            for group, option in config.hydra.runtime.choices.items():
                self._announce_if_replaced(f"{group.partition('@')[0]}/{option}")
        return config

    def compose_typed(self, overrides: Sequence[str]) -> DictConfig:
        return self.compose(self.rewrite(overrides))

    @separate_hydra()
    def file(self, name: str) -> Json:
        """One file's own content, such as that of `mode/suffix`."""
        with explained():
            return {key: value for key, value in plain(self.compositions().file(name)).items() if key != "defaults"}

    @separate_hydra()
    def stated_keys(self, config: DictConfig) -> StatedKeys:
        typed = set(map(key_of, overrides_of(config)))
        stated = StatedKeys(set(typed), set(typed), set(typed))
        for name in self._files_of(config):
            is_experiment = name.startswith("experiment/") or without_ending(name) == self._own_primary
            if is_experiment or self._own_file(name):
                content = plain(self.compositions().file(name), resolve=False)
                stated.in_any_own_file |= keys_set_by(content)
                if is_experiment:
                    stated.explicit |= keys_set_by(content)
                    stated.recorded |= keys_set_by(content, with_references=False)
        return stated

    @separate_hydra()
    def own_files(self, config: DictConfig, further: Sequence[str]) -> dict[str, str]:
        """The text of each file of the user's that `config` was composed from, or that `further` names."""
        paths = {name: self._own_file(name) for name in map(without_ending, [*self._files_of(config), *further])}
        texts = {f"{name}{path.suffix}": text_to_keep(path, name) for name, path in paths.items() if path}
        if (chosen := config.hydra.runtime.choices.get("recognizer")) in self.objects:
            texts[f"recognizer/{chosen}.yaml"] = OmegaConf.to_yaml(self.objects[chosen].option)
        return texts

    @property
    def _own_primary(self) -> str | None:
        """The file that --config-name chose, which counts as an experiment."""
        return None if self.config_name == PRIMARY else without_ending(self.config_name)

    def _files_of(self, config: DictConfig) -> list[str]:
        """The names of the files that went into `config`. Listing them is slow, so a plain job skips it."""
        has_own_files = self._own_folders or self._own_primary or self.config_path != str(BUILT_IN)
        if not has_own_files and config.hydra.runtime.choices.get("experiment") is None:
            return []
        return self.compositions().file_names(overrides_of(config))

    def _own_file(self, name: str) -> Path | None:
        """The user's file that Hydra reads under this name, if there is one."""
        folders = [] if name == PRIMARY else self._own_folders
        folders += [] if self.config_path == str(BUILT_IN) else [self.config_path]
        return next(filter(None, (find_file(folder, name) for folder in folders)), None)

    def _announce_if_replaced(self, name: str) -> None:
        own, built_in = self._own_file(name), find_file(self.config_path, name)
        if own and built_in and own not in self._announced_files and own.read_bytes() != built_in.read_bytes():
            self._announced_files.add(own)
            console.say(f"Using your {own}. To use the built-in {name} instead, rename your file.")


def _normalize_tracking_uri(config: DictConfig) -> None:
    """Hides the password, and makes an SQLite path absolute, since `hydra.job.chdir` would change its meaning."""
    uri = OmegaConf.select(config, "tracking.uri") if isinstance(config.get("tracking"), DictConfig) else None
    if not isinstance(uri, str):
        return
    uri = secrets.revealed(uri, "tracking.uri")
    scheme, _, path = uri.partition(":///")
    if scheme.startswith("sqlite") and path and not os.path.isabs(path) and not path.startswith((":memory:", "file:")):
        start = str(Path.home()) if path.startswith("~/") else os.getcwd()
        uri = f"{scheme}:///{os.path.join(start.replace('%', '%25').replace('?', '%3F'), path.removeprefix('~/'))}"
    config.tracking.uri = escape_interpolations(secrets.stash_password(uri))
