"""What a class's constructor takes. A library's is read from its source: importing torch would cost seconds."""

import ast
import functools
import importlib.util
import inspect
import re
from dataclasses import dataclass
from pathlib import Path

from gr_runner.config.base import locate

SB3_PACKAGES = ("stable_baselines3", "sb3_contrib")


@dataclass(frozen=True)
class Parameter:
    annotation: str
    default: object
    """None where it has none, or one that is no plain value."""


@dataclass(frozen=True)
class Constructor:
    parameters: dict[str, Parameter]
    takes_others: bool = False
    """Whether it has `**kwargs`, and so may take names that are not listed."""
    family: str | None = None
    """For an algorithm, the SB3 class that it is or extends, such as `SAC`."""

    @property
    def defaults(self) -> dict[str, object]:
        return {name: parameter.default for name, parameter in self.parameters.items()}

    @property
    def is_off_policy(self) -> bool:
        return "buffer_size" in self._family_parameters

    @property
    def is_on_policy(self) -> bool:
        return "gae_lambda" in self._family_parameters

    @property
    def _family_parameters(self) -> dict[str, Parameter]:
        """A subclass need not show all of them."""
        stock = sb3_constructor(self.family) if self.family else None
        return (stock or self).parameters


@functools.cache
def algorithm_constructor(target: str) -> Constructor:
    package, _, class_name = target.partition(".")
    if package in SB3_PACKAGES and (stock := sb3_constructor(class_name)):
        return Constructor(stock.parameters, family=class_name)
    algorithm = locate(target, "algorithm._target_")
    lineage = inspect.getmro(algorithm) if inspect.isclass(algorithm) else (algorithm,)
    family = next((base.__name__ for base in lineage if _is_sb3s(base)), None)
    parameters: dict[str, Parameter] = {}
    for base in lineage:  # Each `**kwargs` is taken to be passed on to the next base.
        constructor = (sb3_constructor(base.__name__) if _is_sb3s(base) else None) or _inspected(base)
        parameters = {**constructor.parameters, **parameters}
        if not constructor.takes_others:
            break
    return Constructor(parameters, _inspected(algorithm).takes_others, family)


def _is_sb3s(kind: type) -> bool:
    return str(kind.__module__).partition(".")[0] in SB3_PACKAGES


def _inspected(kind: type) -> Constructor:
    listed = inspect.signature(kind).parameters.values()
    named = {
        one.name: Parameter(getattr(one.annotation, "__name__", ""), None if one.default is one.empty else one.default)
        for one in listed
        if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
    }
    return Constructor(named, any(one.kind is one.VAR_KEYWORD for one in listed))


@functools.cache
def sb3_constructor(class_name: str) -> Constructor | None:
    for package in SB3_PACKAGES:
        for files in ("*/*.py", "common/*/*.py"):
            if path := classes_in_source(package, files).get(class_name):
                return constructor_in_source(path, class_name)
    return None


@functools.cache
def classes_in_source(package: str, files: str) -> dict[str, Path]:
    """The public classes that a package defines in the files that match a pattern."""
    spec = importlib.util.find_spec(package)
    return {
        name: path
        for path in sorted(Path(str(spec and spec.origin)).parent.glob(files))
        for name in re.findall(r"^class ([A-Z]\w*)\(", path.read_text(encoding="utf-8"), re.MULTILINE)
    }


@functools.cache
def constructor_in_source(path: Path, class_name: str) -> Constructor | None:
    """None if the class has no `__init__` of its own."""
    module = ast.parse(path.read_text(encoding="utf-8"))
    definition = next(node for node in module.body if isinstance(node, ast.ClassDef) and node.name == class_name)
    for node in definition.body:
        if isinstance(node, ast.FunctionDef) and node.name == "__init__":
            _self, *positional = node.args.args
            without_default = [None] * (len(positional) - len(node.args.defaults))
            defaults = [*without_default, *node.args.defaults, *node.args.kw_defaults]
            parameters = {
                argument.arg: Parameter(
                    ast.unparse(argument.annotation) if argument.annotation else "", _plain(default)
                )
                for argument, default in zip([*positional, *node.args.kwonlyargs], defaults, strict=True)
            }
            return Constructor(parameters, takes_others=node.args.kwarg is not None)
    return None


def _plain(default: ast.expr | None) -> object:
    try:
        return default and ast.literal_eval(default)
    except ValueError:
        return None
