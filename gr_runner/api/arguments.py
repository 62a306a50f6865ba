"""Turning the arguments that the API's functions share into a config or a gate."""

import os
from collections.abc import Sequence
from pathlib import Path

from gr_runner.config.composing.composer import Composer
from gr_runner.config.job import JobConfig
from gr_runner.errors import UserError
from gr_runner.experiments.resolving import resolve
from gr_runner.storage.tracking.store import Store
from gr_runner.storage.trust.gate import Gate

AnyPath = str | os.PathLike[str]


def as_list(overrides: Sequence[str]) -> list[str]:
    if isinstance(overrides, str):
        raise UserError(f"The overrides are one string. Give a list of overrides, such as {overrides.split()!r}.")
    return list(overrides)


def default_store() -> Store:
    """The MLflow store in which run ids are looked up."""
    return Store(Path("outputs").absolute(), os.environ.get("MLFLOW_TRACKING_URI"))


def gate_of(config_dir: AnyPath | None, trust_code: bool) -> Gate:
    return Gate(Composer.of(config_dir).config_dir, trust_code)


def job_of(overrides: Sequence[str], config_dir: AnyPath | None, trust_code: bool = False) -> JobConfig:
    composer = Composer.of(config_dir, trust_code)
    return resolve(composer, composer.compose_typed(overrides))
