"""The recognizer protocol, and everything that a recognizer of your own needs to import."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from gr_runner.envs.domain import Domain
from gr_runner.recognition.agent_recognizer import AgentRecognizer
from gr_runner.recognition.context import Context
from gr_runner.types import Goal, Observation, canonical

__all__ = ["AgentRecognizer", "Context", "Goal", "Observation", "Recognizer", "canonical"]


class Recognizer(Protocol):
    """Scores how likely each candidate goal is, given a view of an episode.

    Any class with the three methods below will do. They are called in this order, and timed separately.

    These members are optional, and None counts as absent:

    - `gives_probabilities = True`: each row of scores is a posterior under a uniform prior, and sums to 1.
    - `learned_prior`: the prior that those probabilities hold, if it is not uniform. `assume.prior` replaces it.
    - `reads`: a list of some of "states", "actions", "times", "labelled episodes" and "simulator", or a method
      `reads(context)` that returns one. The recognizer is given only those. Without `reads` it is given everything.
    - `reads_actions = False`: it also scores views without actions, so `update` need not prepare it again for those.
    - `check_fit(context, goals)`: is called before any training, and raises `ConfigError` to refuse the run.
    - `models(context, goals)`: returns the specs of the agents that it will train, so that a sweep can plan for them.
    - `score_steps(observations)`: returns what `score` gives for every prefix of every view, as one array.
    - `follow()`: returns a function from an episode's next step, as a view of one row, to the scores so far.
    - `open_set_doubt(observations)`: returns a number for each view, higher where its goal seems to be no candidate.

    Example:
        class Nearest:
            def learn_domain(self, context, goals):
                self.domain = context.domain

            def adapt(self, context, goals):
                self.places = np.array([self.domain.goal_position(goal) for goal in goals])

            def score(self, observations):
                last = np.array([self.domain.position(view.states)[-1] for view in observations])
                return -np.linalg.norm(last[:, None] - self.places, axis=-1)
    """

    def learn_domain(self, context: Context, goals: Sequence[Goal]) -> None:
        """Learns what does not depend on the candidates. `goals` is given only so that they can be held out."""

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        """Prepares to choose among the candidates `goals`."""

    def score(self, observations: Sequence[Observation]) -> np.ndarray:
        """Returns an array (observations, goals), with the goals in the order given to `adapt`. Higher is likelier.

        A view may have a single step. The views are read-only, and the list of them must be left as it is.
        """


def gives_probabilities(recognizer: Recognizer) -> bool:
    return bool(getattr(recognizer, "gives_probabilities", False))


def variant_for_domain(recognizer: Recognizer, domain: Domain) -> Recognizer:
    """The recognizer itself, unless its option stands for another method in this kind of domain."""
    variant = getattr(recognizer, "variant_for_domain", None)
    return variant(domain) if variant else recognizer
