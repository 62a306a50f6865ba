"""The experiment runner for goal-recognition research."""

import importlib
from typing import Any

__all__ = ["UserError", "load_agent", "load_dataset", "run"]


def __getattr__(name: str) -> Any:
    if name in __all__:  # Imported late, so that `--help` stays quick.
        return getattr(importlib.import_module("gr_runner.api"), name)
    raise AttributeError(f"module 'gr_runner' has no attribute {name!r}")
