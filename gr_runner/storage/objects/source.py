"""Writes a module that builds an object again: its class, and the helpers, constants and imports which that uses.

The text is only a proposal. `rebuilding` runs it, and compares what it builds with the object.
"""

import __future__

import ast
import collections
import contextlib
import copyreg
import inspect
import linecache
import math
import os
import pickle
import symtable
import sys
from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from gr_runner.errors import describe
from gr_runner.storage.objects.constructing import parameters_of, stored_arguments
from gr_runner.tools.secret_spans import is_secret

_MOST_ITEMS = 10_000
"""A larger array or list is data, which belongs in a file."""
_INDENT = "    "
_BUILDER = "build_recognizer"
_Definition = ast.ClassDef | ast.FunctionDef | ast.Lambda


class SourceWriter:
    """What was defined inside a function goes inside the builder, a function that returns the object.

    Attributes:
        obstacles: A clause for each thing that could not be written.
    """

    def __init__(self) -> None:
        self.obstacles: list[str] = []
        self._imports: set[str] = set()
        self._statements: dict[bool, list[str]] = {False: [], True: []}  # By whether they are inside the function.
        self._defined: set[tuple[str, bool]] = set()
        self._globals: dict[str, dict[str, object]] = {}  # By module. Under `%run`, `sys.modules` has other ones.
        self._names: dict[int, str] = {}
        self._secrets = {text: variable for variable, text in os.environ.items() if is_secret(variable, text)}

    def module(self, kind: type, fixed: Mapping[str, object], needs_builder: bool) -> tuple[str, str]:
        """The text, and the name in it that takes the config's keys. `fixed` holds the other constructor arguments."""
        try:
            name = self._expression(kind, kind.__name__)
            arguments = [f"{key!r}: {self._expression(value, key)}" for key, value in fixed.items()]
        except Exception as error:  # The run itself needs no source, so nothing here may stop it.
            self.obstacles.append(f"its source could not be written ({describe(error)})")
            name, arguments = kind.__name__, []
        imports = "\n".join(sorted(self._imports, key=lambda line: ("__future__" not in line, line)))
        parts, inner = [imports, *self._statements[False]], self._statements[True]
        if needs_builder or arguments or inner or not name.isascii():
            keys = f"{{{', '.join(arguments)}}} | config_keys" if arguments else "config_keys"
            parts.append("\n".join([f"def {_BUILDER}(**config_keys):", *inner, f"{_INDENT}return {name}(**{keys})"]))
            name = _BUILDER
        return "\n\n\n".join(filter(None, parts)) + "\n", name

    def _define(self, name: str, value: object, is_local: bool) -> None:
        if (name, is_local) in self._defined:
            return
        is_definition = getattr(value, "__name__", None) == name and not isinstance(value, ModuleType)
        if not is_definition:  # A class or function is marked when its own statement is written.
            self._defined.add((name, is_local))
        if isinstance(value, ModuleType):
            statement = f"import {value.__name__}" + f" as {name}" * (name != value.__name__)
        elif (expression := self._expression(value, name)) != name:
            statement = f"{name} = {expression}"
            self._names[id(value)] = name
        elif is_local and (name, True) not in self._defined:  # An import or a global that a closure holds.
            statement = f"{name} = globals()[{name!r}]"
        else:
            return
        self._defined.add((name, is_local))
        if isinstance(value, ModuleType) and not is_local:
            self._imports.add(statement)
        else:
            self._statements[is_local].append(_INDENT * is_local + statement)

    def _expression(self, value: Any, name: str) -> str:
        """`name` is the variable that holds the value, for the obstacle's text."""
        kind = type(value)
        if kind is str and value in self._secrets:
            self._imports.add("import os")
            return f"os.environ[{self._secrets[value]!r}]"
        if value is None or kind in (bool, int, str, bytes, range, complex, float):
            return f"float('{value}')" if kind is float and not math.isfinite(value) else repr(value)
        if id(value) in self._names:
            return self._names[id(value)]
        if kind is dict and len(value) <= _MOST_ITEMS:
            pairs = (f"{self._expression(key, name)}: {self._expression(each, name)}" for key, each in value.items())
            return "{" + ", ".join(pairs) + "}"
        if kind in (list, tuple, set, frozenset) and len(value) <= _MOST_ITEMS:
            items = [self._expression(each, name) for each in value]
            if kind is tuple:
                return f"({', '.join(items)}{',' * (len(items) == 1)})"
            listed = f"[{', '.join(items if kind is list else sorted(items))}]"
            return listed if kind is list else f"{kind.__name__}({listed})"
        if isinstance(value, np.ndarray | np.generic) and value.size <= _MOST_ITEMS:
            self._imports.add("import numpy")
            array = f"numpy.array({self._expression(value.tolist(), name)}, {str(value.dtype)!r})"
            return array + "[()]" * isinstance(value, np.generic)
        if (callable(value) and isinstance(getattr(value, "__name__", None), str)) or kind.__module__ == "typing":
            return self._callable(value)
        with contextlib.suppress(Exception):  # A path, a pattern or an enum's member is the result of one call.
            reducer: Any = copyreg.dispatch_table.get(kind)
            make, positional = reducer(value) if reducer else value.__reduce_ex__(2)
            if make.__module__ != "copyreg":
                return f"{self._callable(make)}({', '.join(self._expression(each, name) for each in positional)})"
        if not parameters_of(kind).keys() - (arguments := stored_arguments(value)).keys() and arguments:
            listed = ", ".join(f"{key}={self._expression(each, name)}" for key, each in arguments.items())
            return f"{self._expression(kind, name)}({listed})"
        self.obstacles.append(f"the {kind.__name__} in `{name}` is too large or too complex to be written as source")
        return "NOT_SAVED"

    def _callable(self, value: Any) -> str:
        """Imports or defines a class or a function, and returns its name."""
        name, module = value.__name__, pickle.whichmodule(value, value.__name__)  # type: ignore[attr-defined]
        if not _is_running(module) and getattr(sys.modules.get(module), name, None) is value:
            self._imports.add(f"from {module} import {name}")
            return str(name)
        is_local = "<locals>" in getattr(value, "__qualname__", "")
        if (name, is_local) in self._defined:
            return str(name)
        functions = list(_functions_of(value))
        if (found := _find(value, functions)) is None and hasattr(value, "_fields"):
            self._defined.add((name, is_local))
            self._statements[False].append(f"{name} = {self._callable(collections.namedtuple)}{name, value._fields}")
            return str(name)
        if found is None:
            self.obstacles.append(f"Python has no source for `{name}`")
            return "NOT_SAVED"
        node, lines = found
        if isinstance(node, ast.Lambda):
            self._define_used(node, value, functions)
            return f"({ast.unparse(node)})"
        self._defined.add((name, is_local))
        self._define_used(node, value, functions)
        self._statements[is_local].append(_text(node, lines, is_local))
        return str(name)

    def _define_used(self, node: _Definition, value: Any, functions: list[FunctionType]) -> None:
        known = {base.__name__: base for base in getattr(value, "__bases__", ()) if base is not object}
        if functions:
            self._globals[value.__module__] = functions[0].__globals__
        known |= self._globals.get(value.__module__) or getattr(sys.modules.get(value.__module__), "__dict__", {})
        enclosed: dict[str, object] = {}
        for function in functions:
            if function.__code__.co_flags & __future__.annotations.compiler_flag:
                self._imports.add("from __future__ import annotations")
            with contextlib.suppress(ValueError):  # A variable of the enclosing function has no value yet.
                enclosed |= inspect.getclosurevars(function).nonlocals
        scopes = symtable.symtable(ast.unparse(node).replace("nonlocal ", "global "), "", "exec")
        for name in sorted(set(_outer_names(scopes)) & (enclosed.keys() | known.keys()) - {"__name__", "__file__"}):
            self._define(name, enclosed.get(name, known.get(name)), name in enclosed)
        # `scipy.special.expit` needs `import scipy.special`.
        dotted = (ast.unparse(each) for each in ast.walk(node) if isinstance(each, ast.Attribute))
        self._imports |= {f"import {name}" for name in dotted if name in sys.modules and _is_root(name, known)}


def _is_running(module: str) -> bool:
    """Whether the module is the script, or is still being imported. Importing it would start the user's runs again."""
    spec = getattr(sys.modules.get(module), "__spec__", None)
    return module == "__main__" or getattr(spec, "_initializing", False)


def _is_root(dotted: str, known: Mapping[str, object]) -> bool:
    root = dotted.partition(".")[0]
    return known.get(root) is sys.modules[root]


def _outer_names(scope: symtable.SymbolTable) -> Iterator[str]:
    """A class body may read a global and then assign the same name, as in `scale = scale`."""
    reads_outward = scope.get_type() != "function"
    for symbol in scope.get_symbols():
        if symbol.is_referenced() and (symbol.is_global() or reads_outward):
            yield symbol.get_name()
    for inner in scope.get_children():
        yield from _outer_names(inner)


def _functions_of(value: object) -> Iterator[FunctionType]:
    """A function itself, or the methods that a class's own statement defines, without their decorators."""
    for member in vars(value).values() if isinstance(value, type) else [value]:
        inner: Any = member.fget if isinstance(member, property) else member
        function = inspect.unwrap(inner) if hasattr(type(inner), "__get__") else None
        if isinstance(function, FunctionType) and (
            not isinstance(value, type) or function.__code__.co_qualname.split(".")[-2:-1] == [value.__name__]
        ):
            yield function


def _find(value: Any, functions: list[FunctionType]) -> tuple[_Definition, list[str]] | None:
    """The statement that made a class or function, and the lines of its file or cell. A cell has no change time."""
    if functions:
        files, line = [functions[0].__code__.co_filename], functions[0].__code__.co_firstlineno
    else:  # A class without methods does not know where it was defined, so the latest of its name is taken.
        cells = [name for name, entry in linecache.cache.items() if entry[1:2] == (None,)]
        files, line = [getattr(sys.modules.get(value.__module__), "__file__", None) or "", *reversed(cells)], None
    for lines in map(linecache.getlines, files):
        with contextlib.suppress(SyntaxError):
            for node in reversed(list(ast.walk(ast.parse("".join(lines))))):
                is_named = getattr(node, "name", "<lambda>") == value.__name__
                if is_named and isinstance(node, _Definition) and (line is None or line in _line_numbers(node)):
                    return node, lines
    return None


def _line_numbers(node: _Definition) -> range:
    return range(min(each.lineno for each in [node, *getattr(node, "decorator_list", ())]), (node.end_lineno or 0) + 1)


def _text(node: ast.stmt, lines: list[str], is_local: bool) -> str:
    """The statement as it was typed if it is indented as needed, since shifting lines would alter a long string."""
    if lines[node.lineno - 1][: node.col_offset] == _INDENT * is_local:
        return "".join(lines[number - 1] for number in _line_numbers(node)).rstrip()  # type: ignore[arg-type]
    indented = ast.unparse(ast.If(ast.Constant(True), [node], [])).partition("\n")[2]
    return indented if is_local else ast.unparse(node)
