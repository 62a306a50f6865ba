"""A recognizer for a notebook or a robot, which scores a view, or takes one state at a time and returns a belief."""

import dataclasses
import itertools
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gr_runner.errors import ConfigError, UserError
from gr_runner.recognition.online import saving
from gr_runner.recognition.online.step_reader import StepReader
from gr_runner.recognition.plan import RecognizerPlan
from gr_runner.recognition.prepared import PreparedRecognizer, beliefs_of
from gr_runner.storage.trust.gate import Gate
from gr_runner.tools import console
from gr_runner.types import Goal, Observation, join_views


def checked_and_prepared(plan: RecognizerPlan) -> PreparedRecognizer:
    plan.check()
    for warning in plan.warnings:
        console.warn(warning)
    return plan.prepare()


class OnlineRecognizer:
    """A recognizer that follows an episode step by step. `gr_runner.load_recognizer` returns one.

    Example:
        recognizer = gr_runner.load_recognizer(["env=map", "recognizer=inverse_planning"])
        recognizer.set_goals([[10, 0], [0, 10]])
        for position in [[0, 0], [1, 0], [2, 0]]:
            belief = recognizer.update(position)  # A probability for each of recognizer.goals
        recognizer.save("my_recognizer")
    """

    def __init__(
        self,
        plan: RecognizerPlan,
        config_dirs: Sequence[str | None],
        prepare: Callable[[RecognizerPlan], PreparedRecognizer] = checked_and_prepared,
        allowed: np.ndarray | None = None,
    ) -> None:
        """`allowed` marks one episode's own candidates among the plan's, in an array of one row."""
        self._plan, self._config_dirs, self._prepare, self._allowed = plan, config_dirs, prepare, allowed
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._reader = StepReader(plan.setup)
        self._takes_actions = "actions" in plan.setup.assumed_observe.channels
        # One recognizer is prepared for steps with actions (True), and one for states alone (False), when first needed.
        self._prepared = {self._takes_actions: self._prepare(plan)} if self.goals else {}
        self.reset()

    @classmethod
    def load(cls, folder: Path, gate: Gate) -> "OnlineRecognizer":
        """Loads a saved recognizer. Its models are copied, so that training for new goals leaves `folder` as it is."""
        scratch = tempfile.TemporaryDirectory(prefix="gr_runner_recognizer_")
        with saving.loading(folder, gate, Path(scratch.name)) as (plan, config_dirs):
            recognizer = cls(plan, config_dirs)
        recognizer._scratch = scratch
        return recognizer

    @property
    def goals(self) -> list[Goal]:
        """The candidate goals, in the order of every belief and score."""
        goals = self._plan.setup.candidates.goals
        return list(goals if self._allowed is None else itertools.compress(goals, self._allowed[0]))

    def set_goals(
        self, goals: Sequence[ArrayLike] | np.ndarray, prior: Sequence[float] | Mapping[str, float] | None = None
    ) -> None:
        """Replaces the candidates, and trains any agents that they need. The episode so far is kept.

        Args:
            goals: The new candidates, as `env.goals` takes them, or by name.
            prior: A weight for each goal, in order or by name. By default all goals are equally likely.
        """
        keeps_training_prior = prior is None and self._plan.setup.assume.prior == "training"
        changes = {"goals": goals, "prior": "training" if keeps_training_prior else prior}
        plan = self._plan_with(assume=self._plan.setup.assume.model_copy(update=changes))
        self._plan, self._prepared = plan, {self._takes_actions: self._prepare(plan)}
        self._allowed = None

    def score(self, view: Observation) -> np.ndarray:
        """Scores one view, which may have gaps. The episode that `update` follows is left as it is.

        Args:
            view: One of a dataset's `observations`, or your own.

        Returns:
            A score for each of `goals`, as in a run's `queries.parquet`. The highest is the answer.
        """
        seen = StepReader(self._plan.setup).whole_view(view)
        return self._of_candidates(self._prepared_for(seen.actions is not None).scores([seen], self._allowed))

    def reset(self) -> None:
        """Forgets the steps so far, to begin a new episode."""
        self._steps: list[Observation] = []
        self._followed_with: tuple[PreparedRecognizer, bool] | None = None
        self._follow: Callable[[Observation], np.ndarray] | None = None

    def update(
        self, state: ArrayLike | Mapping[str, ArrayLike] | None = None, action: ArrayLike | None = None
    ) -> np.ndarray:
        """Adds one step to the episode. A step that is refused with UserError is not added.

        Args:
            state: The simulator's observation, or one row of a view's states. On a map, `[x, y]` will do.
                None where actions alone are seen.
            action: The action taken in that state, or its name. From the first step without one, only states are used.

        Returns:
            A probability for each of `goals`, given the episode so far.
        """
        has_actions_so_far = not self._steps or self._steps[-1].actions is not None
        with_actions = self._takes_actions and has_actions_so_far and action is not None
        step = self._reader.step(state, action if with_actions else None, len(self._steps))
        prepared = self._prepared_for(with_actions)
        if self._followed_with != (prepared, with_actions):  # After new goals, or once actions cease, replay the steps.
            self._followed_with = prepared, with_actions
            self._follow = prepared.follow() if self._allowed is None else None
            if self._follow:
                for earlier in self._steps:
                    self._follow(earlier if with_actions else dataclasses.replace(earlier, actions=None))
        if self._follow:
            belief = self._follow(step)
        else:
            scores = prepared.scores([join_views([*self._steps, step])], self._allowed)
            belief = self._of_candidates(beliefs_of(scores, prepared.gives_probabilities))
        self._steps.append(step)
        return belief

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the settings, goals and models to `folder`, for `load_recognizer`. The episode so far is not saved."""
        setup = self._plan.setup
        learns_from_a_part = setup.training and len(setup.training) < len(setup.training.table("episodes"))
        if self._allowed is not None or setup.other_folds is not None or learns_from_a_part:
            raise UserError(
                "This recognizer belongs to one fold, problem or episode of its run, which a saved one cannot express. "
                "Keep the run's folder, and load it from there."
            )
        models = {key: model for p in self._prepared.values() for key, model in p.context.used_models.items()}
        saving.save(Path(folder).expanduser(), self._plan, list(models.values()), self._config_dirs)

    def _of_candidates(self, one_row: np.ndarray) -> np.ndarray:
        return np.asarray(one_row[0] if self._allowed is None else one_row[self._allowed])

    def _plan_with(self, **changes: Any) -> RecognizerPlan:
        return dataclasses.replace(self._plan, setup=dataclasses.replace(self._plan.setup, **changes))

    def _prepared_for(self, with_actions: bool) -> PreparedRecognizer:
        if not self._prepared:
            raise UserError("This recognizer has no goals yet. Call set_goals first.")
        usual = self._prepared[self._takes_actions]
        if "actions" not in usual.context.reads or not getattr(usual.recognizer, "reads_actions", True):
            return usual
        if with_actions not in self._prepared:
            states_only = dataclasses.replace(self._plan.setup.facts, has_actions=False)
            try:
                self._prepared[with_actions] = self._prepare(self._plan_with(facts=states_only))
            except ConfigError as error:
                raise ConfigError(
                    f"Give every update its action, as action=, and every view its actions. Without: {error}"
                ) from None
        return self._prepared[with_actions]
