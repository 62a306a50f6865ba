"""Checks that a recognizer obeys the protocol, for `gr_runner.check_recognizer`. It does not judge the answers."""

import copy
import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from gymnasium import spaces

from gr_runner.actors.episode import EpisodeLoop
from gr_runner.actors.noise import NoNoise
from gr_runner.actors.protocol import Briefing, Decide
from gr_runner.data.dataset import Dataset
from gr_runner.data.observer.observer import Observer
from gr_runner.data.observer.sensors import FalseReadings
from gr_runner.errors import UserError, describe
from gr_runner.recognition.base import Recognizer, gives_probabilities
from gr_runner.recognition.plan import RecognizerPlan
from gr_runner.recognition.prepared import checked_answer, require_probabilities
from gr_runner.recognition.reads import limited_view
from gr_runner.recognition.shortcuts import find_shortcut
from gr_runner.tools import seeding
from gr_runner.types import Action, Goal, Observation, canonical, part_of

_EPISODES = 6
_MOST_VIEWS = 60
_STEPWISE_VIEWS, _STEPWISE_STEPS = 3, 20
_RANDOM_WALK_STEPS, _STEPS_PER_ACTION = 40, 5


def check(plan: RecognizerPlan, dataset: Dataset | None) -> None:
    """Raises UserError, naming each broken rule. The views are of `dataset`, or else of random walks."""
    plan.check()
    reads = plan.context_for(plan.build()).reads
    views = [limited_view(view, reads) for view in _sample_views(plan, dataset)]
    problems: list[str] = []
    try:
        problems.extend(_broken_rules(plan, views))
    except UserError as error:
        problems.append(str(error))
    if problems:
        raise UserError("\n- ".join([f"recognizer={plan.name} breaks the protocol:", *problems]))


def _broken_rules(plan: RecognizerPlan, views: list[Observation]) -> Iterator[str]:
    goals = canonical(plan.setup.candidates.goals)
    recognizer = _prepare(plan, goals)
    score = functools.partial(_score, goals=len(goals))
    scores = score(recognizer, views)
    if gives_probabilities(recognizer):
        require_probabilities(recognizer, scores)
    if not _close(score(recognizer, views), scores):
        yield "It scores the same views differently the second time. Keep no state, and no generator, in `score`."
        return
    if not _close(score(recognizer, views[::-1])[::-1], scores):
        yield "Its scores depend on the order of the views. Score each view by itself."
    elif not _close(np.vstack([score(recognizer, [view]) for view in views]), scores):
        yield "A view's scores depend on the other views in the batch. Score each view by itself."
    else:
        yield from _broken_shortcuts(recognizer, views, len(goals))
    if not _close(score(_prepare(plan, goals), views), scores):
        yield "Prepared twice, it gives different scores. Draw all random numbers from its seed."
    elif not _close(np.roll(score(_prepare(plan, [*goals[1:], goals[0]]), views), 1, axis=1), scores):
        yield "Its scores depend on the order of the goals. The columns must follow the order given to `adapt`."


def _broken_shortcuts(recognizer: Recognizer, views: list[Observation], goals: int) -> Iterator[str]:
    prefixes = [view for view in views if view.steps[-1] == len(view) - 1]
    episodes = [part_of(view, slice(_STEPWISE_STEPS)) for view in sorted(prefixes, key=len)[-_STEPWISE_VIEWS:]]
    expected = _score(recognizer, [part_of(view, slice(n + 1)) for view in episodes for n in range(len(view))], goals)
    if score_steps := find_shortcut(recognizer, "score_steps"):
        given = checked_answer(recognizer, "score_steps", score_steps(episodes), expected.shape)
        if not _close(given, expected):
            yield "`score_steps` differs from `score` on some prefix. A step's row must not depend on later steps."
    if follow := find_shortcut(recognizer, "follow"):
        rows = []
        for view in episodes:
            advance = follow()
            rows += [np.array(advance(part_of(view, [step]))) for step in range(len(view))]
        if not _close(checked_answer(recognizer, "follow", rows, expected.shape), expected):
            yield "`follow` differs from `score` on the prefix so far. Begin anew at each call of `follow`."


def _prepare(plan: RecognizerPlan, goals: list[Goal]) -> Recognizer:
    """Unlike `plan.prepare`, this gives the recognizer the goals in the order given here."""
    recognizer = plan.build()
    context = plan.context_for(recognizer)
    plan.call_hooks(recognizer, context)
    for name in ("learn_domain", "adapt"):
        getattr(recognizer, name)(context, given := list(goals))
        if given != goals:
            raise UserError(f"`{name}` changes the list of goals that it is given. Change a copy.")
    return recognizer


def _score(recognizer: Recognizer, views: Sequence[Observation], goals: int) -> np.ndarray:
    given = [copy.deepcopy(view) for view in views]  # The copies are writable, so a change shows and does not raise.
    try:
        answer = recognizer.score(given)
    except Exception as error:
        raise UserError(f"`score` fails on views of {min(map(len, views))} or more steps: {describe(error)}") from error
    try:
        np.testing.assert_equal([vars(view) for view in given], [vars(view) for view in views])
    except AssertionError:
        raise UserError("`score` changes the views, or the list of them, that it is given. Change a copy.") from None
    return checked_answer(recognizer, "score", answer, (len(views), goals)).copy()


def _close(one: np.ndarray, other: np.ndarray) -> bool:
    return np.allclose(one, other, rtol=1e-4, atol=1e-6)  # Rounding in float32 may depend on the size of a batch.


def _sample_views(plan: RecognizerPlan, dataset: Dataset | None) -> list[Observation]:
    """Views in every mode, and one of a single step, which is what an online recognizer starts with."""
    domain, goals = plan.setup.facts.domain, itertools.cycle(plan.setup.candidates.goals)
    if dataset is None:
        with domain.make() as env:
            seed = seeding.derive(0, "protocol check")
            loop = EpisodeLoop(domain, env, NoNoise(), seed, max_steps=_RANDOM_WALK_STEPS)
            episodes = [loop.attempt(_RandomWalker(), next(goals), number) for number in range(_EPISODES)]
    else:
        episodes = [dataset.trajectory(n) for n in np.unique(np.linspace(0, len(dataset) - 1, _EPISODES).astype(int))]
    hidden_keys = [*domain.hidden_keys(), *(dataset.observer.hidden_keys if dataset else ())]
    observer, false_readings = Observer(plan.setup.assumed_observe, 0, hidden_keys), FalseReadings(episodes)
    views = []
    for episode in episodes:
        whole = observer.full_view(episode, false_readings)
        views += [observer.cut(whole, selection.steps) for selection in observer.selections(episode)]
    return [*views[:: math.ceil(len(views) / _MOST_VIEWS)], part_of(views[0], slice(1))]


class _RandomWalker:
    """An actor that holds each random action for a while, so that it gets somewhere."""

    def start(self, briefing: Briefing) -> Decide:
        space: spaces.Space[Action] = copy.deepcopy(briefing.action_space)
        space.seed(int(briefing.rng.integers(2**31)))
        held = (itertools.repeat(space.sample(), _STEPS_PER_ACTION) for _ in itertools.count())
        actions = itertools.chain.from_iterable(held)
        return lambda state: next(actions)
