"""DRACO (Nageris, Meneguzzi and Mirsky, arXiv 2501.01463), and AURA (Elhadad and Mirsky, arXiv 2505.09737)."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from gymnasium import spaces

from gr_runner.agents.spec import ModelSpec
from gr_runner.config.base import Count
from gr_runner.config.observing import Fraction
from gr_runner.errors import ConfigError
from gr_runner.recognition.context import Context
from gr_runner.recognition.policies.base import PolicyRecognizer, Steps
from gr_runner.types import ContinuousActions, Goal, state_matrix


class Draco(PolicyRecognizer):
    """Scores a goal g by minus the mean of |a − μ_g(s)| over the observed steps (s, a) and the action's dimensions.

    μ_g is the mean action of the policy for g. The measure `z_score` divides each term by that policy's deviation.
    """

    measure: Literal["distance", "z_score"]

    def check_fit(self, context: Context, goals: Sequence[Goal]) -> None:
        context.require(self.name, "states", "actions")
        if not isinstance(context.action_space, spaces.Box):
            raise ConfigError(
                f"recognizer={self.name} compares continuous actions, and these are discrete: {context.action_space}."
            )

    def _scores(self, steps: Steps) -> np.ndarray:
        errors = []
        for agent, states in zip(self._agents, self._states_by_goal(steps), strict=True):
            expected = agent.action_distribution(states)
            assert isinstance(expected, ContinuousActions) and steps.actions is not None
            error = np.abs(steps.actions - expected.mean).astype(np.float64)
            errors.append(state_matrix(error / expected.std if self.measure == "z_score" else error).mean(axis=1))
        return -steps.mean(np.stack(errors)).T


class Aura(Draco):
    """DRACO with one agent for a central region of the goals, and a fine-tuned copy for each candidate outside it."""

    region: Fraction
    """The region is the bounding box of this share of the domain's goals: those nearest to their centre."""
    fine_tune_steps: Count

    def check_fit(self, context: Context, goals: Sequence[Goal]) -> None:
        super().check_fit(context, goals)
        if None in context.domain.goal_pool():
            raise ConfigError("recognizer=aura trains on a region of the goals, and this domain lists none.")

    def _region(self, context: Context) -> tuple[ModelSpec, Callable[[Goal], bool]]:
        """The spec of the region's agent, and a test of whether a goal lies in the region."""
        domain = context.domain
        pool = domain.goal_pool()
        if self.agent.per_goal:
            raise ConfigError("recognizer=aura needs a goal-conditioned agent. Leave out recognizer.agent.rollout.")
        positions = np.array([domain.goal_position(goal) for goal in pool])
        order = np.argsort(np.linalg.norm(positions - positions.mean(0), axis=1), kind="stable")
        central = positions[order[: max(1, round(self.region * len(pool)))]]

        def inside(goal: Goal) -> bool:
            position = domain.goal_position(goal)
            return bool(np.all((position >= central.min(0) - 1e-9) & (position <= central.max(0) + 1e-9)))

        return self.spec(context, list(filter(inside, pool))), inside

    def specs(self, context: Context, goals: Sequence[Goal], member: int = 0) -> list[ModelSpec]:
        """The region's agent, and then an agent for each goal. The former must be trained first."""
        base, inside = self._region(context)
        train = base.learning.train
        evaluation = train.eval.model_copy(update={"every": max(1, self.fine_tune_steps // 10), "episodes": 10})
        brief = train.model_copy(update={"timesteps": self.fine_tune_steps, "eval": evaluation})
        parent = base.as_parent(str(context.cache.folder / base.key), self.fine_tune_steps)
        tuned = dataclasses.replace(base, learning=base.learning.model_copy(update={"train": brief}), parent=parent)
        children = (base if inside(goal) else dataclasses.replace(tuned, goals=(goal,)) for goal in goals)
        return [base, *map(context.cache.with_final_key, children)]

    def learn_domain(self, context: Context, goals: Sequence[Goal]) -> None:
        context.agents([self._region(context)[0]])
