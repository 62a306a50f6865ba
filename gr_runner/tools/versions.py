"""Versions of installed packages, read without importing them."""

import functools
import platform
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


def run_versions(simulators: Iterable[str]) -> dict[str, str]:
    packages = ("gr-runner", *LEARNING_PACKAGES, *simulators, "hydra-core", "pyarrow", "mlflow")
    return {"python": platform.python_version(), **versions_of(packages)}
