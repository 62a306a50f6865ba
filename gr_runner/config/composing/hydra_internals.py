"""The only module that uses private parts of Hydra and OmegaConf. Whatever it changes in them, it changes back."""

import contextlib
import logging
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import _locate as import_object  # The public `get_object` also logs each failure.
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime, setup_globals
from omegaconf import ListConfig, Node, OmegaConf
from omegaconf.basecontainer import BaseContainer
from omegaconf.resolvers import oc

from gr_runner.config.composing.yaml_files import OWN_PROVIDER, FileConfigSource
from gr_runner.tools import secrets
from gr_runner.tools.secret_spans import key_of_item

__all__ = ["BasicSweeper", "Callbacks", "Hydra", "get_args_parser", "get_overrides_dirname", "import_object"]

_STORED_BY_HYDRA = ("hydra", "_dummy_empty_config_.yaml")
_RESOLVERS = ("now", "hydra", "python_version", "unique")


@contextlib.contextmanager
def separate_hydra() -> Iterator[None]:
    """Hydra keeps its state for the whole process, and the program that calls us may be a Hydra application.

    Inside the block, that state is ours alone. Afterwards it is as it was. Blocks may be nested.
    """
    plugins, sources, store = Plugins.instance(), SourcesRegistry.instance(), ConfigStore.instance()
    root = logging.getLogger()
    singletons, handlers, level = Singleton._instances, root.handlers[:], root.level
    try:
        with resolvers_restored(*_RESOLVERS):
            Singleton._instances = {Plugins: plugins}  # type: ignore[dict-item]
            SourcesRegistry.instance().types = {**sources.types, "file": FileConfigSource}
            # The caller's own schemas would be applied to our files of the same names, such as `config`.
            ConfigStore.instance().repo = {name: node for name, node in store.repo.items() if name in _STORED_BY_HYDRA}
            version.setbase("1.3")
            JobRuntime().set("name", "gr-runner")
            setup_globals()
            OmegaConf.register_new_resolver("unique", lambda: uuid.uuid4().hex[:6], replace=True, use_cache=True)
            yield
    finally:
        Singleton._instances, root.handlers = singletons, handlers
        if root.level != level:
            root.setLevel(level)


@contextlib.contextmanager
def resolvers_restored(*names: str) -> Iterator[None]:
    """Puts these resolvers of OmegaConf back after the block. Any other that the block registers stays."""
    earlier: dict[str, Any] = {name: BaseContainer._resolvers.get(name) for name in names}
    try:
        yield
    finally:
        for name, resolver in earlier.items():
            OmegaConf.clear_resolver(name)
            if resolver is not None:
                BaseContainer._resolvers[name] = resolver


@contextlib.contextmanager
def secrets_by_name() -> Iterator[None]:
    """Inside the block, a `${oc.env:NAME}` that holds a secret resolves to that very text, and not to the secret."""
    with resolvers_restored("oc.env"):
        OmegaConf.register_new_resolver("oc.env", _environment_variable, replace=True)
        yield


def _environment_variable(name: str, *default: object, _node_: Node | None) -> str | None:
    value = oc.env(name, *default)
    if value is None or name not in os.environ:
        return value
    key, setting = ("", "") if _node_ is None else (_node_._get_full_key(None), str(_node_._value()))
    if _node_ is not None and isinstance(items := _node_._get_parent(), ListConfig):
        key = key_of_item(list(items._iter_ex(resolve=False)), _node_._key(), items._get_full_key(None))
    return secrets.stored_form_of_variable(name, value, key, setting)


def store_recognizers(options: Mapping[str, Any]) -> None:
    """Adds options that have no file to the group `recognizer`. Call it inside `separate_hydra`."""
    for name, option in options.items():
        ConfigStore.instance().store(name, option, group="recognizer")


def new_loader(main_folder: str, own_folders: Sequence[str]) -> ConfigLoader:
    """Hydra's own loader, which looks in the user's folders first. Call it inside `separate_hydra`."""
    search_path = create_config_search_path(f"file://{main_folder}")
    for folder in own_folders:
        search_path.prepend(OWN_PROVIDER, f"file://{folder}", SearchPathQuery(provider="main"))
    return ConfigLoaderImpl(search_path)
