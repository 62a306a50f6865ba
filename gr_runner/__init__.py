"""The experiment runner for goal-recognition research. The functions of the Python API are defined in `api`."""

# ruff: noqa: F403, F405

import importlib
from typing import TYPE_CHECKING

__all__ = [
    "Agent",
    "Dataset",
    "Observation",
    "OnlineRecognizer",
    "Query",
    "Result",
    "Results",
    "Trajectory",
    "Tuned",
    "UserError",
    "benchmark",
    "check_recognizer",
    "load_agent",
    "load_dataset",
    "load_recognizer",
    "load_results",
    "run",
    "show",
    "sweep",
    "tune",
    "write_dataset",
]

if TYPE_CHECKING:
    from gr_runner.api import *
else:

    def __getattr__(name: str) -> object:
        """Imports the API on its first use, so that importing one module of the package does not import all."""
        if name not in __all__:
            raise AttributeError(f"module 'gr_runner' has no attribute {name!r}")
        return getattr(importlib.import_module("gr_runner.api"), name)
