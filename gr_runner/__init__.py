"""The experiment runner for goal-recognition research."""

import importlib
from typing import TYPE_CHECKING

_MODULE_OF = {
    "Agent": "agents.policy.agent",
    "Dataset": "data.reader",
    "Observation": "types",
    "OnlineRecognizer": "recognition.online",
    "Query": "data.reader",
    "Result": "experiments.runs.job",
    "Trajectory": "types",
    "UserError": "errors",
}
__all__ = [
    "Agent",
    "Dataset",
    "Observation",
    "OnlineRecognizer",
    "Query",
    "Result",
    "Trajectory",
    "UserError",
    "check_recognizer",
    "load_agent",
    "load_dataset",
    "load_recognizer",
    "run",
    "write_dataset",
]

if TYPE_CHECKING:
    from gr_runner.agents.policy.agent import Agent
    from gr_runner.api import check_recognizer, load_agent, load_dataset, load_recognizer, run, write_dataset
    from gr_runner.data.dataset import Dataset, Query
    from gr_runner.errors import UserError
    from gr_runner.experiments.runs.job import Result
    from gr_runner.recognition.online import OnlineRecognizer
    from gr_runner.types import Observation, Trajectory
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'gr_runner' has no attribute {name!r}")
        # Imported late, so that `--help` stays quick.
        return getattr(importlib.import_module(f"gr_runner.{_MODULE_OF.get(name, 'api')}"), name)
