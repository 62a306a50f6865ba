"""The Python API. Everything here is used as `gr_runner.NAME`.

A mistake in a config or in a file raises `gr_runner.UserError`, whose message names the cause and the fix.
"""

# ruff: noqa: F401

from gr_runner.agents.policy.agent import Agent
from gr_runner.api.agents import load_agent
from gr_runner.api.datasets import load_dataset, write_dataset
from gr_runner.api.recognizers import check_recognizer, load_recognizer
from gr_runner.api.results import Results, load_results, show
from gr_runner.api.running import benchmark, run, sweep
from gr_runner.api.tuning import Tuned, tune
from gr_runner.data.dataset import Dataset, Query
from gr_runner.errors import UserError
from gr_runner.experiments.runs.job import Result
from gr_runner.recognition.online.recognizer import OnlineRecognizer
from gr_runner.types import Observation, Trajectory
