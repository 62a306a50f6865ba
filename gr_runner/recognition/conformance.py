"""Whether a recognizer obeys the protocol. It says nothing of how good its answers are."""

import contextlib
import copy
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from gr_runner.actors.episode import EpisodeLoop
from gr_runner.actors.noise import NoNoise
from gr_runner.actors.protocol import Briefing, Decide
from gr_runner.data.dataset import Dataset
from gr_runner.data.observer.observer import Observer
from gr_runner.data.observer.sensors import FalseReadings
from gr_runner.errors import UserError, describe
from gr_runner.recognition.base import Follows, Recognizer, ScoresSteps, gives_probabilities
from gr_runner.recognition.plan import RecognizerPlan
from gr_runner.recognition.prepared import checked_answer, has_shortcut, require_probabilities
from gr_runner.tools import seeding
from gr_runner.types import Action, Goal, Observation, State, Trajectory, canonical, part_of, state_parts

_EPISODES = 6
_MOST_VIEWS = 60
_STEPWISE_VIEWS, _STEPWISE_STEPS = 3, 20
_WANDERING_STEPS = 40
_TURN_PROBABILITY = 0.2
# Rounding in float32 may depend on the size of a batch.
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-4, 1e-6


def check(setup: RecognizerPlan, dataset: Dataset | None) -> None:
    """On views of `dataset`, or else of a random walker. Raises UserError, naming every rule that is broken."""
    setup.check()
    if problems := list(_problems(setup, _sample_views(setup, dataset))):
        listed = "".join(f"\n- {problem}" for problem in problems)
        raise UserError(f"recognizer={setup.name} breaks the protocol:{listed}")


def _problems(setup: RecognizerPlan, views: list[Observation]) -> Iterator[str]:
    goals = canonical(setup.candidates.goals)
    try:
        first = _Subject.prepared(setup, goals)
        scores = first.score(views)
        if gives_probabilities(first.recognizer):
            require_probabilities(first.recognizer, scores)
        if not _same(first.score(views), scores):
            yield "It scores the same views differently the second time. Keep no state, and no generator, in `score`."
            return
        if not _same(first.score(views[::-1])[::-1], scores):
            yield "Its scores depend on the order of the views. Score each view by itself."
        elif not _same(np.vstack([first.score([view]) for view in views]), scores):
            yield "A view's scores depend on the other views in the batch. Score each view by itself."
        else:
            yield from _shortcut_problems(first, views)
        if not _same(_Subject.prepared(setup, goals).score(views), scores):
            yield "Prepared twice, it gives different scores. Draw all random numbers from its seed."
        elif not _same(np.roll(_Subject.prepared(setup, [*goals[1:], goals[0]]).score(views), 1, axis=1), scores):
            yield "Its scores depend on the order of the goals. The columns must follow the order given to `adapt`."
    except UserError as error:
        yield str(error)


def _shortcut_problems(subject: "_Subject", views: list[Observation]) -> Iterator[str]:
    recognizer = subject.recognizer
    prefixes = [view for view in views if view.steps[-1] == len(view) - 1]
    episodes = [part_of(view, slice(_STEPWISE_STEPS)) for view in sorted(prefixes, key=len)[-_STEPWISE_VIEWS:]]
    expected = subject.score([part_of(view, slice(step + 1)) for view in episodes for step in range(len(view))])
    if isinstance(recognizer, ScoresSteps) and has_shortcut(recognizer, "score_steps"):
        given = checked_answer(recognizer, "score_steps", recognizer.score_steps(episodes), expected.shape)
        if not _same(given, expected):
            yield "`score_steps` differs from `score` on each prefix. A step's row must not depend on later steps."
    if isinstance(recognizer, Follows) and has_shortcut(recognizer, "follow"):
        rows = []
        for view in episodes:
            advance = recognizer.follow()
            rows += [np.array(advance(part_of(view, [step]))) for step in range(len(view))]
        if not _same(checked_answer(recognizer, "follow", rows, expected.shape), expected):
            yield "`follow` differs from `score` on the prefix so far. Begin anew at each call of `follow`."


@dataclass(frozen=True)
class _Subject:
    recognizer: Recognizer
    goal_count: int

    @classmethod
    def prepared(cls, setup: RecognizerPlan, goals: list[Goal]) -> "_Subject":
        recognizer, context = setup.build(), setup.context()
        setup.consult(recognizer, context)
        for phase in (recognizer.learn_domain, recognizer.adapt):
            phase(context, given := list(goals))
            if given != goals:
                raise UserError(f"`{phase.__name__}` changes the list of goals that it is given. Change a copy.")
        return cls(recognizer, len(goals))

    def score(self, views: Sequence[Observation]) -> np.ndarray:
        given = [copy.deepcopy(view) for view in views]  # The copies can be written to, so that a change shows.
        try:
            answer = self.recognizer.score(given)
        except Exception as error:
            shortest = min(map(len, views))
            raise UserError(f"`score` fails on views of {shortest} or more steps: {describe(error)}") from error
        if len(given) != len(views) or not all(map(_equal, given, views)):
            raise UserError("`score` changes the views, or the list of them, that it is given. Change a copy.")
        return checked_answer(self.recognizer, "score", answer, (len(views), self.goal_count)).copy()


def _same(one: np.ndarray, other: np.ndarray) -> bool:
    return np.allclose(one, other, rtol=_RELATIVE_TOLERANCE, atol=_ABSOLUTE_TOLERANCE)


def _equal(one: Observation, other: Observation) -> bool:
    def arrays(view: Observation) -> dict[str, np.ndarray | None]:
        states = {} if view.states is None else state_parts(view.states)
        return {**{f"states.{key}": part for key, part in states.items()}, "actions": view.actions, "steps": view.steps}

    first, second = arrays(one), arrays(other)
    return first.keys() == second.keys() and all(
        np.array_equal(np.asarray(first[k]), np.asarray(second[k])) for k in first
    )


def _sample_views(setup: RecognizerPlan, dataset: Dataset | None) -> list[Observation]:
    """Among them one of a single step, which is what an online recognizer starts with."""
    if dataset is None:
        episodes = _wanderings(setup)
    else:
        episodes = [dataset.trajectory(n) for n in np.unique(np.linspace(0, len(dataset) - 1, _EPISODES).astype(int))]
    hidden_keys = [*setup.facts.domain.hidden_keys(), *(dataset.observer.hidden_keys if dataset else ())]
    observer, false_readings = Observer(setup.assumed_observe, 0, hidden_keys), FalseReadings(episodes)
    views = []
    for episode in episodes:
        whole = observer.full_view(episode, false_readings)
        views += [observer.cut(whole, selection.steps) for selection in observer.selections(episode)]
    return [*views[:: math.ceil(len(views) / _MOST_VIEWS)], part_of(views[0], slice(1))]


def _wanderings(setup: RecognizerPlan) -> list[Trajectory]:
    domain, goals = setup.facts.domain, itertools.cycle(setup.candidates.goals)
    with contextlib.closing(domain.make()) as env:
        loop = EpisodeLoop(domain, env, NoNoise(), seeding.derive(0, "protocol check"), max_steps=_WANDERING_STEPS)
        return [loop.attempt(_Wanderer(), next(goals), number) for number in range(_EPISODES)]


class _Wanderer:
    """Holds a random action for a while, so that it gets somewhere."""

    def start(self, briefing: Briefing) -> Decide:
        space: spaces.Space[Action] = copy.deepcopy(briefing.action_space)
        space.seed(int(briefing.rng.integers(2**31)))
        action = space.sample()

        def decide(state: State) -> Action:
            nonlocal action
            if briefing.rng.random() < _TURN_PROBABILITY:
                action = space.sample()
            return action

        return decide
