"""Collects the source of the user's modules that a config names, and of the user's modules that those import."""

import ast
import contextlib
import functools
import hashlib
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import util
from importlib.machinery import ModuleSpec
from pathlib import Path

from gr_runner.storage.user_code import is_outside_libraries, modules_along, passed_object
from gr_runner.tools import console
from gr_runner.tools.files import json_digest

_DOTTED_NAME = re.compile(r"([A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*)[.:]([A-Za-z_][\w/.-]*)")


@dataclass(frozen=True)
class Source:
    name: str
    """Where the file would lie in a config folder, such as `worlds/puck.py`."""
    content: bytes
    path: Path | None
    """None for a notebook's class that a config names, and for a recognizer that was passed as an object."""

    @property
    def normalized(self) -> bytes:
        """The content with Unix line ends, since git changes line ends between systems."""
        return self.content.replace(b"\r\n", b"\n")

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.normalized).hexdigest()

    @property
    def module(self) -> str:
        name = self.name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        return "__main__" if name.startswith("__main__.") else name

    def string_constants(self, in_functions: bool = True) -> Iterator[str]:
        nodes: list[ast.AST] = [_parsed(self)]
        while nodes:
            node = nodes.pop()
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value
            elif in_functions or not isinstance(node, ast.FunctionDef):
                nodes.extend(ast.iter_child_nodes(node))


_as_imported: dict[str, tuple[ModuleSpec | None, Source]] = {}
"""Each module's source when it was first seen imported. A later edit has no effect until the module is reloaded."""
_warned_of: set[str] = set()


def own_sources(config: object, is_own: Callable[[Path], bool] = is_outside_libraries) -> list[Source]:
    """The user's modules that any dotted name in `config` leads to, and the user's modules that those import.

    `config` is nested dicts and lists. `is_own` decides which files are the user's.
    """
    found: dict[str, Source] = {}
    for module, name in _dotted_names(config):
        _collect(module, found, is_own)
        if module == "__main__" and (cell := _notebook_source(name)):
            found[cell.name] = cell
        if passed := passed_object(f"{module}.{name}"):
            found[module] = Source(f"{module}.py", passed.source.encode(), None)
            found |= imported_sources(found[module])
    return sorted(found.values(), key=lambda source: source.name)


def imported_sources(source: Source) -> dict[str, Source]:
    """The user's modules that a top-level module imports, directly or not, by their names."""
    found: dict[str, Source] = {}
    for imported in _imports(source, package=""):
        _collect(imported, found, is_outside_libraries)
    return found


def digest_of(sources: list[Source]) -> str | None:
    return json_digest([[source.name, source.normalized.hex()] for source in sources]) if sources else None


def top_level_modules(config: object, sources: list[Source]) -> set[str]:
    """The top-level modules that a config names, and those that these sources import."""
    named = [module for module, _ in _dotted_names(config)]
    imported = [name for source in sources for name in _imports(source, package="")]
    return {name.partition(".")[0] for name in (*named, *imported)}


def texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def _dotted_names(config: object) -> list[tuple[str, str]]:
    """The module and the attribute of each text that could name code."""
    matches = (_DOTTED_NAME.fullmatch(_entry_point(text) or text) for text in texts_in(config))
    return [(match[1], match[2]) for match in matches if match]


def _entry_point(text: str) -> str | None:
    """The class behind a Gymnasium id that was registered without naming a module."""
    gymnasium = sys.modules.get("gymnasium")
    target = gymnasium and text in gymnasium.registry and gymnasium.registry[text].entry_point
    return f"{target.__module__}.{getattr(target, '__name__', '_')}" if callable(target) else target or None


def _collect(dotted_name: str, found: dict[str, Source], is_own: Callable[[Path], bool]) -> None:
    """Adds to `found` the module, the packages above it, and whatever those import, as far as they are the user's."""
    for name, path, is_package in modules_along(dotted_name):
        if path is not None and not is_own(path):
            return
        if path is not None and name not in found and path.suffix == ".py" and path.is_file():
            found[name] = _running_source(name, path)
            for imported in _imports(found[name], name if is_package else name.rpartition(".")[0]):
                _collect(imported, found, is_own)


def _running_source(module: str, path: Path) -> Source:
    """The source that this process runs, which is not the one on disk if the file was edited after its import."""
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
    """Empty for invalid Python, since importing the module will report the error."""
    try:
        return ast.parse(source.content)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _imports(source: Source, package: str) -> Iterator[str]:
    """The names that the source imports, and the modules of entry points such as `worlds:Puck` among its strings."""
    for node in ast.walk(_parsed(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            with contextlib.suppress(ImportError):
                base = util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)
    for text in source.string_constants():
        if ":" in text and (match := _DOTTED_NAME.fullmatch(text)):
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
