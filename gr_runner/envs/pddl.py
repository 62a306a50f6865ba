"""A planning task in PDDL. An episode is a plan, and a goal is a list of facts, such as "(clear a), (on a b)"."""

import itertools
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np

from gr_runner.config.goal_limit import check_goal_count
from gr_runner.envs.domain import Domain, refuse_id
from gr_runner.envs.planning_tasks.goals import goal_lines, own_goal
from gr_runner.envs.planning_tasks.random_goals import random_goals
from gr_runner.envs.simulators.pddl import PddlSimulator
from gr_runner.errors import ConfigError, UserError
from gr_runner.planning.pddl import syntax
from gr_runner.planning.pddl.definitions import canonical_template
from gr_runner.planning.pddl.grounding import ground
from gr_runner.planning.pddl.task import Task
from gr_runner.types import Goal, Vocabulary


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
        lines = goal_lines(typed, key)
        check_goal_count(len(lines), key)
        return list(dict.fromkeys(self.distinct_goals([line], key)[0] for line in lines))

    def task_goals(self) -> list[Goal]:
        self._grounded()
        if self.goals is not None:
            return self.check_goals(self.goals if self.goals_text is None else self.goals_text, "env.goals")
        if (stated := own_goal(str(self.problem_text))) is None:
            raise ConfigError(f"env.problem={self.problem} states no goal. Give env.goals=FILE or env.random_goals=5.")
        return self.check_goals([stated], "env.problem")

    def goal_pool(self) -> list[Goal]:
        """Any set of facts may be a goal, so the domain lists none."""
        return [None]

    def draw_random_goals(self, count: int, rng: np.random.Generator) -> list[Goal]:
        task, stated = self._grounded(), own_goal(str(self.problem_text))
        return list(itertools.islice(random_goals(task, stated, rng), count))

    def without_goals(self) -> Self:
        """The problem's own goal goes too, and so do the names of the files, which often tell the goal."""
        blind = {"domain": None, "problem": None, "goals_text": None}
        template = self.problem_text and canonical_template(self.problem_text)
        return super().without_goals().model_copy(update={**blind, "problem_text": template})
