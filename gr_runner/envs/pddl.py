"""A planning task in PDDL. An episode is a plan, and a goal is a list of facts, such as "(clear a), (on a b)"."""

import itertools
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np

from gr_runner.config.goal_limit import check_goal_count
from gr_runner.envs.domain import Domain, refuse_id
from gr_runner.envs.planning_tasks.random_goals import random_goals
from gr_runner.envs.spaces import ApplicableActions
from gr_runner.errors import ConfigError, UserError
from gr_runner.planning.pddl import syntax
from gr_runner.planning.pddl.definitions import HYPOTHESIS, canonical_template, entries, sections
from gr_runner.planning.pddl.grounding import ground
from gr_runner.planning.pddl.syntax import written
from gr_runner.planning.pddl.task import Task
from gr_runner.types import Action, Goal, State, Vocabulary


class Pddl(Domain):
    domain: str | None
    problem: str | None
    domain_text: str | None
    """What the file `domain` held when the config was resolved."""
    problem_text: str | None
    goals_text: str | None
    """What the file `goals` held. None if the goals were typed out."""

    packages: ClassVar = ("fast-downward.translate",)

    @classmethod
    def from_texts(cls, domain_text: str, problem_text: str) -> Self:
        """The task of two PDDL texts, without goals. It is grounded when it is first used."""
        unset = dict.fromkeys(("id", "max_steps", "task", "goals", "domain", "problem", "goals_text"))
        texts = {"domain_text": domain_text, "problem_text": problem_text}
        return cls.model_validate({"name": "pddl", "kwargs": {}, "wrappers": [], "tasks": {}, **unset, **texts})

    def pddl_texts(self) -> tuple[str, str] | None:
        return None if self.domain_text is None or self.problem_text is None else (self.domain_text, self.problem_text)

    def has_simulator(self) -> bool:
        return self.pddl_texts() is not None

    def planning_task(self) -> Task | None:
        return self._grounded() if self.has_simulator() else None

    def _grounded(self) -> Task:
        if (texts := self.pddl_texts()) is None:
            raise ConfigError("env=pddl needs two PDDL files. Give env.domain=FILE and env.problem=FILE.")
        try:
            return ground(*texts)
        except UserError as error:
            if self.domain is None:
                raise
            raise ConfigError(f"env.domain={self.domain} with env.problem={self.problem}:\n{error}") from None

    def build_simulator(self, render: bool) -> gym.Env:
        refuse_id(self)
        return PddlSimulator(self._grounded(), **self.kwargs)

    def applicable_actions(self, env: gym.Env) -> gym.Space:
        return env.get_wrapper_attr("applicable_actions")

    def vocabulary(self) -> Vocabulary | None:
        return self._grounded().vocabulary if self.has_simulator() else None

    def canonical_action(self, name: str) -> str:
        return syntax.canonical_action(name)

    # Goals

    def check_goal(self, typed: Any) -> Goal:
        task = self.planning_task()
        try:
            goal = syntax.canonical_goal(str(typed))
            if task:
                task.goal_facts(goal)  # It refuses a misspelt fact. A candidate that cannot be reached is allowed.
        except UserError as error:
            raise ValueError(f"cannot be read. {error}") from None
        return goal

    def check_goals(self, typed: object, key: str) -> list[Goal]:
        """Repeated goals are merged, since the field's goal files have them."""
        lines = _goal_lines(typed, key)
        check_goal_count(len(lines), key)
        return list(dict.fromkeys(self.distinct_goals([line], key)[0] for line in lines))

    def task_goals(self) -> list[Goal]:
        self._grounded()
        if self.goals is not None:
            return self.check_goals(self.goals if self.goals_text is None else self.goals_text, "env.goals")
        if (stated := _own_goal(str(self.problem_text))) is None:
            raise ConfigError(f"env.problem={self.problem} states no goal. Give env.goals=FILE or env.random_goals=5.")
        return self.check_goals([stated], "env.problem")

    def goal_pool(self) -> list[Goal]:
        """Any set of facts may be a goal, so the domain lists none."""
        return [None]

    def draw_random_goals(self, count: int, rng: np.random.Generator) -> list[Goal]:
        task, stated = self._grounded(), _own_goal(str(self.problem_text))
        return list(itertools.islice(random_goals(task, stated, rng), count))

    def without_goals(self) -> Self:
        """The problem's own goal goes too, and so do the names of the files, which often tell the goal."""
        blind = {"domain": None, "problem": None, "goals_text": None}
        template = self.problem_text and canonical_template(self.problem_text)
        return super().without_goals().model_copy(update={**blind, "problem_text": template})


def _goal_lines(typed: object, key: str) -> list[str]:
    """One line for each goal, from a list, from a list typed as text, or from the text of a goal file."""
    if isinstance(typed, str) and typed.lstrip().startswith("["):
        typed = _split_list(typed.strip()[1:].removesuffix("]"), key)
    listed = typed if isinstance(typed, list | tuple) else str(typed).splitlines()
    lines = [" ".join(map(str, entry)) if isinstance(entry, list | tuple) else str(entry) for entry in listed]
    return [line.strip() for line in lines if line.partition(";")[0].strip()]


def _split_list(text: str, key: str) -> list[str]:
    """Splits at each comma outside brackets and quotes, since the commas inside them join the facts of one goal."""
    goals, depth, is_quoted = [""], 0, False
    for character in text:
        depth += (character in "([") - (character in ")]")
        is_quoted ^= character in "'\""
        if depth < 0:
            raise ConfigError(
                f"{key} is not one list, since a bracket closes too early. Correct it. To sweep over sets of goals, "
                f"put each in a file: {key}=a.txt,b.txt."
            )
        if character == "," and not depth and not is_quoted:
            goals.append("")
        elif character not in "[]'\"":
            goals[-1] += character
    if is_quoted:
        raise ConfigError(f"{key} has a quote that is never closed. Close it after the last fact of its goal.")
    return goals


def _own_goal(problem_text: str) -> str | None:
    """The goal that the problem states. None if it has a placeholder, or nothing, in that place."""
    goal = " ".join(map(written, entries(sections(problem_text, "problem"), ":goal")))
    return None if goal in ("", "()", "(and)") or HYPOTHESIS in goal.upper() else goal


class PddlSimulator(gym.Env):
    """An action is a place in the task's vocabulary, and the reward is minus its cost.

    Observations are empty, because every state follows from the actions before it. An episode fails at an action that
    is not applicable, and in a state where no action is.
    """

    def __init__(self, task: Task) -> None:
        self._task, self._state = task, task.initial
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (0,), np.float64)
        self.action_space = gym.spaces.Discrete(len(task.vocabulary))
        self.applicable_actions = ApplicableActions(len(task.vocabulary), self._applicable)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[State, dict[str, Any]]:
        super().reset(seed=seed)
        goal = (options or {}).get("goal")
        self._state, self._goal_facts = self._task.initial, self._task.goal_facts(goal) if goal else None
        return np.empty(0), {"is_success": False}

    def step(self, action: Action) -> tuple[State, float, bool, bool, dict[str, Any]]:
        operator = self._task.operator_for(self._state, int(action))
        if operator is None:
            return np.empty(0), 0.0, True, False, {"is_success": False}
        self._state = self._task.state_after(self._state, [operator])
        success = self._goal_facts is not None and bool(self._state[self._goal_facts].all())
        has_ended = success or not len(self._applicable())
        return np.empty(0), float(-self._task.costs[operator]), has_ended, False, {"is_success": success}

    def _applicable(self) -> np.ndarray:
        return np.unique(self._task.action_of[self._task.applicable_operators(self._state)])
