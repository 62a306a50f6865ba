"""The model behind `inverse_planning` on a planning task: an actor that makes mistakes, and an exact filter for it.

The kinds of mistake are those of Alanqary and others (arXiv 2106.13249): of action, of planning and of goal. The
filter's hidden state is the actor's *aim*, which is either its goal or a *mix-up* of that goal: the same facts, with
two of their objects exchanged.
"""

import contextlib
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from gr_runner.config.base import NonNegative, Positive, Probability, Settings
from gr_runner.errors import UserError
from gr_runner.planning.pddl.state_space import StateSpace, state_space
from gr_runner.planning.pddl.syntax import Expression, parse, written
from gr_runner.planning.pddl.task import Task

# A short-sighted actor looks this many actions ahead, and guesses that each fact still missing takes two more steps.
_LOOKAHEAD, _STEPS_FOR_A_FACT = 4, 2
_LEAST_CHANCE = 1e-12  # Without slips, one odd action could otherwise rule out every aim.


class ActorModel(Settings):
    """The defaults were fitted to people's judgements of all 16 scenarios of the benchmark `block_words`."""

    beta: Positive = 0.876
    """An action is exp(beta) times less likely for each step that it adds to the cost of reaching the aim."""
    slip: Probability = 0.046
    """The chance that an action is drawn evenly from those that apply."""
    short_sight: Probability = 0.412
    """The chance that any other action is chosen by looking only a few actions ahead."""
    mix_up: Probability = 0.068
    """The chance, before each action, of turning from the goal to a mix-up of it, or back."""
    goal_change: Probability = 0.067
    """The chance, before each action, of drawing the goal anew."""
    nearness: NonNegative = 0.352
    """A view that ends s steps from the goal weighs (1 + s) ** -nearness."""


class Aims:
    """What the filters of all views share, whatever their constants. The goals are the first aims.

    Attributes:
        goal_of: For each aim, the number of its goal.
        costs, guesses: (states, aims). The exact cost to go, and what a short-sighted actor takes that cost to be.
        prior: For each goal; it is uniform.
        farthest: The greatest finite cost to go.
    """

    def __init__(self, task: Task, goals: Sequence[np.ndarray]) -> None:
        space = state_space(task)
        assert space is not None
        self.space = space
        columns = [(number, *_costs_and_guesses(space, goal)) for number, goal in enumerate(goals)]
        for number, goal in enumerate(goals):
            tables = (_costs_and_guesses(space, facts) for facts in mix_ups(task, goal))
            columns += [(number, costs, guesses) for costs, guesses in tables if np.isfinite(costs[0])]
        self.goal_of, self.costs, self.guesses = (np.stack(part, axis=-1) for part in zip(*columns, strict=True))
        self.prior = np.full(len(goals), 1 / len(goals))
        self.mix_up_counts = np.bincount(self.goal_of) - 1
        self.farthest = self.costs.max(where=np.isfinite(self.costs), initial=0)


def objects_in(task: Task, goal: np.ndarray) -> list[str]:
    atoms = [fact[1] if fact[0] == "not" else fact for fact in _parsed(task, goal)]
    return sorted({name for atom in atoms for name in atom[1:]})


def mix_ups(task: Task, goal: np.ndarray) -> list[np.ndarray]:
    """The facts of each other goal that arises when two of this goal's objects are exchanged."""
    parsed, found = _parsed(task, goal), {}
    for first, second in combinations(objects_in(task, goal), 2):
        with contextlib.suppress(UserError):  # The task cannot express every negated fact.
            facts = task.goal_facts(" ".join(written(_exchanged(fact, first, second)) for fact in parsed))
            if facts is not None and not np.array_equal(facts, goal):
                found[facts.tobytes()] = facts
    return list(found.values())


def _parsed(task: Task, goal: np.ndarray) -> Expression:
    return parse(" ".join(task.facts[fact] for fact in goal))


def _exchanged(fact: Expression, first: str, second: str) -> Expression:
    if fact[0] == "not":
        return ["not", _exchanged(fact[1], first, second)]
    return [fact[0], *({first: second, second: first}.get(name, name) for name in fact[1:])]


def _costs_and_guesses(space: StateSpace, facts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    missing = space.missing(facts)
    guesses = _STEPS_FOR_A_FACT * missing.astype(float)
    for _ in range(_LOOKAHEAD - 1):  # The action that is being chosen is the first.
        guesses = np.where(missing == 0, 0, space.best_step(guesses))
    return space.costs_to_go(facts).astype(np.float32), guesses.astype(np.float32)


class AimFilter:
    """Follows one view, from the task's initial state."""

    def __init__(self, aims: Aims, model: ActorModel) -> None:
        self._aims, self._model, self._state = aims, model, 0
        self._belief = np.pad(aims.prior, (0, len(aims.goal_of) - len(aims.prior)))

    def observe(self, action: int) -> None:
        """If the action does not apply, the actor is taken to have come by a cheapest way to where it does."""
        space = self._aims.space
        if action not in space.actions[space.leaving(self._state)]:
            for unseen in space.way_to(self._state, action):
                self._take(unseen)
        self._take(action)

    def _take(self, action: int) -> None:
        aims, model, space = self._aims, self._model, self._aims.space
        leaving = space.leaving(self._state)
        is_seen, targets, costs = space.actions[leaving] == action, space.targets[leaving], space.costs[leaving]
        if not is_seen.any():
            return
        is_open = (aims.costs[self._state] > 0) & np.isfinite(aims.costs[self._state])
        far_sighted, short_sighted = (
            _boltzmann(costs[:, None] + to_go[targets], model.beta)[is_seen].sum(axis=0)
            for to_go in (aims.costs, aims.guesses)
        )
        # An actor whose aim holds, or can no longer be reached, has no reason to act, so it can only slip.
        intended = is_open * ((1 - model.short_sight) * far_sighted + model.short_sight * short_sighted)
        chance = (1 - model.slip) * intended + model.slip * is_seen.mean()
        belief = self._next_aims(is_open) * np.maximum(chance, _LEAST_CHANCE)
        self._belief = belief / belief.sum()
        self._state = targets[np.where(is_seen, costs, np.inf).argmin()]

    def _next_aims(self, is_open: np.ndarray) -> np.ndarray:
        """The belief in each aim for the coming action. An actor notices a mix-up that holds or is out of reach."""
        aims, model, count = self._aims, self._model, len(self._aims.prior)
        right, mixed, goal_of = self._belief[:count], self._belief[count:], aims.goal_of[count:]
        strayed = model.mix_up * (right / np.maximum(aims.mix_up_counts, 1))[goal_of]
        now_mixed = is_open[count:] * ((1 - model.mix_up) * mixed + strayed)
        now_right = (right + np.bincount(goal_of, mixed - now_mixed, count)).clip(min=0)
        kept = 1 - model.goal_change
        return np.concatenate([kept * now_right + model.goal_change * aims.prior, kept * now_mixed])

    def logits(self) -> np.ndarray:
        """The log posterior of each goal, up to a constant. A goal in a dead end counts as far away."""
        aims = self._aims
        to_go = np.minimum(aims.costs[self._state, : len(aims.prior)], aims.farthest, dtype=float)
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(np.bincount(aims.goal_of, self._belief)) - self._model.nearness * np.log1p(to_go))


def _boltzmann(costs: np.ndarray, beta: float) -> np.ndarray:
    """The chance of each row, in each column. It is 0 where the cost is infinite."""
    least = costs.min(axis=0)
    weights = np.exp(beta * (np.where(np.isfinite(least), least, 0) - costs))
    return np.asarray(weights / np.maximum(weights.sum(axis=0), 1))  # The cheapest row weighs 1.
