"""The source of the user's own classes that a config names, with that of their own modules that those import."""

import ast
import contextlib
import functools
import hashlib
import inspect
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import util
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from gr_runner.storage.user_code import is_outside_libraries
from gr_runner.tools import console
from gr_runner.tools.files import json_digest

_DOTTED_NAME = re.compile(r"([A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*)[.:]([A-Za-z_][\w/.-]*)")


@dataclass(frozen=True)
class Source:
    name: str
    """Where it would lie in a config folder, such as `worlds/puck.py`."""
    content: bytes
    path: Path | None

    @property
    def digest(self) -> str:
        """Line ends do not count: git changes them between systems."""
        return hashlib.sha256(self.content.replace(b"\r\n", b"\n")).hexdigest()

    @property
    def module(self) -> str:
        return self.name.removesuffix(".py").removesuffix("/__init__").replace("/", ".") if self.path else "__main__"

    def texts(self, in_functions: bool = True) -> Iterator[str]:
        """Its string constants."""
        nodes: list[ast.AST] = [_parsed(self)]
        while nodes:
            node = nodes.pop()
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value
            elif in_functions or not isinstance(node, ast.FunctionDef):
                nodes.extend(ast.iter_child_nodes(node))


_as_imported: dict[str, tuple[ModuleSpec | None, Source]] = {}
"""By module. A file that is edited while this process runs changes nothing here until its module is reloaded."""
_warned_of: set[str] = set()


def own_sources(config: object) -> list[Source]:
    """`config` is any nest of dicts and lists. Every text in it that is the dotted name of the user's code counts."""
    found: dict[str, Source] = {}
    for text in texts_in(config):
        if match := _DOTTED_NAME.fullmatch(_entry_point(text) or text):
            _collect(match[1], found)
            if match[1] == "__main__" and (cell := _notebook_source(match[2])):
                found[cell.name] = cell
    return sorted(found.values(), key=lambda source: source.name)


def digest_of(sources: list[Source]) -> str | None:
    """Line ends do not count: git changes them between systems."""
    texts = [[source.name, source.content.replace(b"\r\n", b"\n").hex()] for source in sources]
    return json_digest(texts) if sources else None


def top_level_modules(config: object, sources: list[Source]) -> set[str]:
    """All that a config names, and all that these sources import."""
    named = [match[1] for text in texts_in(config) if (match := _DOTTED_NAME.fullmatch(_entry_point(text) or text))]
    imported = [name for source in sources for name in _imports(source, package="")]
    return {name.partition(".")[0] for name in (*named, *imported)}


def texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def _entry_point(text: str) -> str | None:
    """The class behind a Gymnasium id that was registered without naming a module."""
    gymnasium = sys.modules.get("gymnasium")
    target = gymnasium and text in gymnasium.registry and gymnasium.registry[text].entry_point
    return f"{target.__module__}.{getattr(target, '__name__', '_')}" if callable(target) else target or None


def _collect(module: str, found: dict[str, Source]) -> None:
    """The module, the packages above it, and what those import."""
    parts, search_path = module.split("."), None
    for depth in range(1, len(parts) + 1):
        name = ".".join(parts[:depth])
        path, search_path = _locate(name, search_path)
        if path is not None and not is_outside_libraries(path):
            return
        if path is not None and name not in found:
            found[name] = _source(name, path)
            for imported in _imports(found[name], name if search_path else name.rpartition(".")[0]):
                _collect(imported, found)
        if not search_path:
            return


def _locate(name: str, search_path: list[str] | None) -> tuple[Path | None, list[str]]:
    """Its file, and the folders of its submodules, without importing it."""
    if (module := sys.modules.get(name)) is not None:
        origin, folders = getattr(module, "__file__", None), getattr(module, "__path__", None)
    else:
        spec = None
        with contextlib.suppress(ImportError, ValueError, KeyError):
            spec = util.find_spec(name) if search_path is None else PathFinder.find_spec(name, search_path)
        origin, folders = (spec.origin, spec.submodule_search_locations) if spec else (None, None)
    is_source = origin is not None and origin.endswith(".py") and Path(origin).is_file()
    return Path(str(origin)) if is_source else None, list(folders or ())


def _source(module: str, path: Path) -> Source:
    name = module.replace(".", "/") + ("/__init__.py" if path.name == "__init__.py" else ".py")
    on_disk = Source(name, path.read_bytes(), path)
    if module not in sys.modules:
        return on_disk
    spec = sys.modules[module].__spec__
    if module not in _as_imported or _as_imported[module][0] is not spec:
        _as_imported[module] = spec, on_disk
    running = _as_imported[module][1]
    if running.content != on_disk.content and on_disk.digest not in _warned_of:
        _warned_of.add(on_disk.digest)
        console.warn(f"{path} was edited after it was imported, so its old code still runs. Restart, or reload it.")
    return running


@functools.lru_cache(maxsize=256)
def _parsed(source: Source) -> ast.Module:
    """Empty if it is no Python. Importing it will say why."""
    try:
        return ast.parse(source.content)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _imports(source: Source, package: str) -> Iterator[str]:
    """Also what its texts name, such as the entry point of an environment that it registers."""
    for node in ast.walk(_parsed(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            with contextlib.suppress(ImportError):
                base = util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            match = _DOTTED_NAME.fullmatch(node.value)
            if match and ":" in node.value:
                yield match[1]


def _notebook_source(name: str) -> Source | None:
    """A class from a notebook has no file, but the text of its methods is known."""
    main = sys.modules["__main__"]
    target = getattr(main, name, None)
    if hasattr(main, "__file__") or not inspect.isclass(target):
        return None
    texts = []
    for _, method in inspect.getmembers(target, inspect.isfunction):
        if method.__module__ == "__main__":
            with contextlib.suppress(OSError):
                texts.append(inspect.getsource(method))
    return Source(f"__main__.{name}.txt", "\n".join(texts).encode(), None)
