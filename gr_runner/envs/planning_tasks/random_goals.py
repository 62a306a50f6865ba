"""Draws goals for a planning task. A goal grows by one fact at a time, and a plan shows that each can be added."""

import math
from collections.abc import Iterator

import numpy as np

from gr_runner.errors import UserError
from gr_runner.planning.pddl.syntax import canonical_goal, facts_of
from gr_runner.planning.pddl.task import Task
from gr_runner.planning.pddl.varied_plans import greedy_plan, known_plan

_FACTS_WITHOUT_A_MODEL = 3  # The size of a goal where the problem has none to resemble.
_TRIES_FOR_A_FACT = 8
_MOST_FAILURES = 50  # After this many useless draws in a row, no more goals of that kind are taken to exist.
_FEWEST_STEPS = 2  # A goal that one action reaches leaves nothing to recognize from a part of an episode.


def random_goals(task: Task, model: str | None, rng: np.random.Generator) -> Iterator[str]:
    """Yields goals that resemble the goal `model` and, once those run out, goals of any facts that start out false.

    No goal implies another: for each, a reachable state is known in which it holds and none of the others does.
    """
    alike = [options for fact in _listed_facts(model) if len(options := _facts_like(task, fact))]
    false_at_start = np.flatnonzero(~task.initial & [not fact.startswith("(not (") for fact in task.facts])
    drawn: list[tuple[np.ndarray, np.ndarray]] = []
    for choices in filter(None, (alike, [false_at_start] * _FACTS_WITHOUT_A_MODEL)):
        # A model that has all the facts of its kind, such as "every cell is visited", leaves only its parts to draw.
        has_choice = len(np.unique(np.concatenate(choices))) > len(choices)
        size, failures = len(choices) if has_choice else math.ceil(len(choices) / 2), 0
        while failures < _MOST_FAILURES:
            failures += 1
            facts, state = _grown(task, choices, size, rng)
            if not len(facts) or any(state[other].all() or its_state[facts].all() for other, its_state in drawn):
                continue
            goal = canonical_goal(" ".join(task.facts[fact] for fact in facts))
            if (plan := known_plan(task, goal)) and len(plan.operators) >= _FEWEST_STEPS:
                drawn.append((facts, state))
                failures = 0
                yield goal


def _listed_facts(model: str | None) -> tuple[str, ...]:
    """A goal that is no list of facts, such as one with `or`, gives nothing to resemble."""
    try:
        return facts_of(model or "")
    except UserError:
        return ()


def _facts_like(task: Task, model: str) -> np.ndarray:
    """The facts with the same predicate. If that has several arguments, the first one, such as a parcel, stays too."""
    words = model.split()
    start = " ".join(words[: 2 if len(words) > 2 else 1]) + " "
    return np.flatnonzero([fact == model or fact.startswith(start) for fact in task.facts])


def _grown(task: Task, choices: list[np.ndarray], size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """One fact from each of `size` choices, where one can hold with the others, and a state in which they all do."""
    facts, state = np.empty(0, np.int32), task.initial
    for index in rng.permutation(len(choices))[:size]:
        for fact in rng.permutation(np.setdiff1d(choices[index], facts))[:_TRIES_FOR_A_FACT]:
            wanted = np.append(facts, fact).astype(np.int32)
            if (plan := greedy_plan(task, state, wanted, rng)) is not None:
                facts, state = wanted, task.state_after(state, plan)
                break
    return facts, state
