"""Versions of installed packages, read without importing them."""

import functools
import platform
import sys
from collections.abc import Iterable
from importlib import metadata

LEARNING_PACKAGES = ("torch", "numpy", "gymnasium", "stable-baselines3", "sb3-contrib")


@functools.cache
def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def versions_of(packages: Iterable[str]) -> dict[str, str]:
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


def run_versions(simulators: Iterable[str]) -> dict[str, str]:
    packages = ("gr-runner", *LEARNING_PACKAGES, *simulators, "hydra-core", "pyarrow", "mlflow")
    return {"python": platform.python_version(), **versions_of(packages)}
