"""The recognizer protocol, and all that a recognizer of one's own needs to import."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, Self, runtime_checkable

import numpy as np

from gr_runner.agents.spec import ModelSpec
from gr_runner.data.observer.modes import random_view
from gr_runner.recognition.agent_recognizer import AgentRecognizer, AgentSettings, require_episodes
from gr_runner.recognition.context import Context, Example
from gr_runner.recognition.steps import Steps
from gr_runner.types import Goal, Observation, canonical, part_of

__all__ = [
    "AgentRecognizer",
    "AgentSettings",
    "ChecksFit",
    "Context",
    "Doubts",
    "Example",
    "Follows",
    "Goal",
    "ModelSpec",
    "Observation",
    "Recognizer",
    "ScoresSteps",
    "Steps",
    "TrainsAgents",
    "canonical",
    "part_of",
    "random_view",
    "require_episodes",
]


class Recognizer(Protocol):
    """Three phases, called in this order and timed apart. The protocols below are optional.

    A class whose scores are probabilities, under a uniform prior, says so with `gives_probabilities = True`.
    """

    def learn_domain(self, context: Context, goals: Sequence[Goal]) -> None:
        """`goals` are only for holding out: learn nothing about them here."""

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        """Prepare for these candidates."""

    def score(self, observations: Sequence[Observation]) -> np.ndarray:
        """(observations, goals), in the order given to `adapt`. Higher is more likely."""


@runtime_checkable
class ChecksFit(Protocol):
    def check_fit(self, context: Context, goals: Sequence[Goal]) -> None:
        """Called before any training. Raise ConfigError if the recognizer cannot work here."""


@runtime_checkable
class TrainsAgents(Protocol):
    def models(self, context: Context, goals: Sequence[Goal]) -> list[ModelSpec]:
        """The agents that it will ask for, so that a sweep can order their trainings. It may raise ConfigError."""


@runtime_checkable
class Doubts(Protocol):
    def open_set_doubt(self, observations: Sequence[Observation]) -> np.ndarray:
        """(observations,): higher where the goal is likelier to be no candidate. Else, minus the best score serves."""


@runtime_checkable
class ScoresSteps(Protocol):
    def score_steps(self, observations: Sequence[Observation]) -> np.ndarray:
        """(all their steps in a row, goals): what `score` gives for each prefix, for one that is quicker at it."""


@runtime_checkable
class StreamsSteps(Protocol):
    def stream_steps(self, observations: Sequence[Observation]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """`score_steps` in pieces, so that long episodes need not fit in memory: some row numbers, and those rows."""


@runtime_checkable
class OffersLogits(Protocol):
    def as_logits(self) -> Self:
        """A copy whose scores are what this one puts through a softmax.

        Far behind the best goal, probabilities round to 0. Logits still order them if the best is ruled out.
        """


@runtime_checkable
class Follows(Protocol):
    def follow(self) -> Callable[[Observation], np.ndarray]:
        """For a new episode: a function from its next step, as a view of one row, to the scores of the prefix so far.

        Without it, `load_recognizer` scores the whole prefix anew at each update.
        """


def gives_probabilities(recognizer: Recognizer) -> bool:
    return bool(getattr(recognizer, "gives_probabilities", False))
