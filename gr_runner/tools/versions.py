"""Versions of installed packages, read without importing them."""

import functools
import hashlib
import platform
import sys
from collections.abc import Iterable
from importlib import metadata, util
from pathlib import Path

LEARNING_PACKAGES = ("torch", "numpy", "gymnasium", "stable-baselines3", "sb3-contrib")


@functools.cache
def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def versions_of(packages: Iterable[str]) -> dict[str, str]:
    """The version of each of these distributions that is installed."""
    return {package: version for package in packages if (version := _version(package))}


def distributions_of(modules: Iterable[str]) -> list[str]:
    """The installed distributions that provide these modules. A user's own file is in none."""
    packages = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
    return [name for package in sorted(packages) for name in _providers(package)]


@functools.cache
def _providers(package: str) -> list[str]:
    # Most are named after their package. The search through all distributions takes up to a second.
    names = [package] if _version(package) else metadata.packages_distributions().get(package, [])
    return [name.lower().replace("_", "-") for name in names]


def files_of_module(name: str) -> list[Path]:
    """The file of a top-level module, or the folders of a package, found without importing it."""
    try:
        spec = util.find_spec(name)
    except ValueError:  # The module is already imported, and has no spec.
        return []
    if spec is None:
        return []
    return [
        Path(place) for place in spec.submodule_search_locations or [spec.origin or ""] if Path(place).is_absolute()
    ]


@functools.cache
def code_version(module: str) -> str:
    """An installed package's version, with a digest of its source: code can change while the number stays."""
    digest = hashlib.sha256()
    for place in files_of_module(module):
        for path in sorted(place.rglob("*.py")) if place.is_dir() else [place]:
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    numbers = versions_of(distributions_of([module])).values()
    return "+".join([*numbers, digest.hexdigest()[:8]])


def run_versions(simulators: Iterable[str]) -> dict[str, str]:
    """The versions that a run records: of Python, of the main libraries and of these simulators."""
    packages = ("gr-runner", *LEARNING_PACKAGES, *simulators, "hydra-core", "pyarrow", "mlflow")
    return {"python": platform.python_version(), **versions_of(packages)}
