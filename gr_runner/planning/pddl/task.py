"""A ground planning task in plain STRIPS, as arrays that compiled code can take."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from gr_runner.errors import UserError
from gr_runner.planning.pddl.definitions import Signature
from gr_runner.planning.pddl.syntax import facts_of

# A free operator counts as this share of a typical step, so that a search does not wander among free operators.
_LEAST_STEP_COST = 0.1


class Ragged(NamedTuple):
    """Rows of differing lengths: row i is `values[starts[i] : starts[i + 1]]`."""

    starts: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> "Ragged":
        starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        return cls(starts, np.fromiter(chain.from_iterable(rows), np.int32))

    def row(self, index: int) -> np.ndarray:
        return self.values[self.starts[index] : self.starts[index + 1]]


@dataclass(frozen=True, eq=False, repr=False)
class Task:
    """The facts and operators that a domain and an initial state give. A task has no goal of its own.

    An action is a name, such as "(stack a b)", and an operator is one way to carry that action out. A negative
    precondition is a fact of its own, such as "(not (on a b))". No operator both adds and deletes a fact. A state
    is an array that says whether each fact holds.
    """

    facts: tuple[str, ...]
    vocabulary: tuple[str, ...]  # The distinct actions, sorted.
    action_of: np.ndarray  # Each operator's place in the vocabulary.
    preconditions: Ragged
    adds: Ragged
    deletes: Ragged
    costs: np.ndarray  # By operator. A cost may be 0.
    initial: np.ndarray  # Whether each fact holds at the start.
    static_facts: frozenset[str] = frozenset()  # These hold in every state, and are not among `facts`.
    signature: Signature | None = None

    def goal_facts(self, goal: str) -> np.ndarray | None:
        """The numbers of the facts that `goal` needs, without the static ones. None if one of them can never hold.

        Raises a UserError for a fact whose predicate or objects the task does not declare.
        """
        facts = facts_of(goal)
        constant_values = [self._constant_value(fact) for fact in facts if fact not in self._fact_numbers]
        if not all(constant_values):
            return None
        return np.array(sorted(self._fact_numbers[fact] for fact in facts if fact in self._fact_numbers), np.int32)

    def action_numbers(self, names: Iterable[str]) -> np.ndarray:
        """The place of each name in the vocabulary, or -1 for a name that is no reachable action."""
        return np.array([self._action_numbers.get(name, -1) for name in names], np.int32)

    def applicable_operators(self, state: np.ndarray) -> np.ndarray:
        starts, needed = self.preconditions
        unmet_before = np.concatenate([[0], np.cumsum(~state[needed])])
        return np.flatnonzero(unmet_before[starts[1:]] == unmet_before[starts[:-1]])

    def operator_for(self, state: np.ndarray, action: int) -> int | None:
        """The cheapest applicable operator of this action, or None if the action is not applicable."""
        named = np.flatnonzero(self.action_of == action).tolist()
        applicable = [operator for operator in named if state[self.preconditions.row(operator)].all()]
        return min(applicable, key=self.costs.item, default=None)

    def state_after(self, state: np.ndarray, operators: Iterable[int]) -> np.ndarray:
        """Preconditions are not checked."""
        state = state.copy()
        for operator in operators:
            state[self.deletes.row(operator)] = False
            state[self.adds.row(operator)] = True
        return state

    @cached_property
    def step_costs(self) -> np.ndarray:
        """The cost of each operator in typical steps, which cost the mean of the positive costs. None is free."""
        typical_cost = self.costs[self.costs > 0].mean() if self.costs.any() else 1
        return np.asarray(np.maximum(self.costs / typical_cost, _LEAST_STEP_COST))

    def _constant_value(self, fact: str) -> bool:
        """Whether a fact that is not among `facts` holds always, or else never."""
        positive = fact[len("(not ") : -1] if fact.startswith("(not (") else fact
        if positive in self._fact_numbers:
            raise UserError(
                f"The negated goal fact {fact} is not supported: a goal may negate only a predicate that a "
                "precondition negates too. Use a positive fact instead."
            )
        if self.signature:
            self.signature.check(positive)
        return (positive in self.static_facts) == (positive == fact)

    @cached_property
    def _fact_numbers(self) -> dict[str, int]:
        return {fact: number for number, fact in enumerate(self.facts)}

    @cached_property
    def _action_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.vocabulary)}
