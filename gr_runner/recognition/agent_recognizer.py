"""The base class of recognizers that train RL agents of their own."""

from collections.abc import Sequence
from typing import Any, ClassVar

from pydantic import model_validator

from gr_runner.agents.spec import TASK_GOALS, ModelSpec
from gr_runner.config.base import Seed, Settings
from gr_runner.config.schema import LearningSettings
from gr_runner.errors import ConfigError
from gr_runner.recognition.context import Context
from gr_runner.recognition.reads import SIMULATOR
from gr_runner.tools import seeding
from gr_runner.types import Goal, Observation, goal_label

NEEDS_A_FILE = (
    "A recognizer that trains agents gets their settings from the config, so it cannot be passed as an object. Put a "
    'built-in one among the overrides, as in "recognizer=bayes". For your subclass, save it in my_module.py, and add '
    '"recognizer._target_=my_module.MyClass" and "recognizer.name=mine". See docs/extending.md.'
)


class AgentSettings(LearningSettings):
    per_goal: bool


class AgentRecognizer(Settings):
    """A base class for a recognizer that trains RL agents, or learns from the episodes that they play.

    Annotated fields are the keys under `recognizer`, and are read-only. Any other attribute may be set. The agents are
    configured by `agent`, and their seeds derive from `seed`, so they differ from the actor's.

    Example:
        class MeanEnd(AgentRecognizer):
            episodes: int

            def adapt(self, context, goals):
                self.position = context.domain.position
                examples = self.labelled_episodes(context, goals, self.episodes)
                self.ends = [np.mean([self.position(e.states)[-1] for e in each], axis=0) for each in examples]

            def score(self, observations):
                return -cdist([self.position(view.states)[-1] for view in observations], self.ends)
    """

    name: str
    seed: Seed
    agent: AgentSettings

    reads: ClassVar[Any]  # Lets a subclass set `reads` without an annotation, which pydantic would refuse.

    _context: Context
    _goals: list[Goal]

    @model_validator(mode="before")
    @classmethod
    def _comes_from_a_config(cls, values: Any) -> Any:
        if isinstance(values, dict) and not {"name", "agent"} & values.keys():
            raise ConfigError(NEEDS_A_FILE)
        return values

    def __setattr__(self, name: str, value: object) -> None:
        if name in type(self).model_fields:
            raise AttributeError(f"{name} is the setting recognizer.{name}, and is read-only. Use another name.")
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            vars(self)[name] = value  # pydantic would refuse a name that is not a field.

    def spec(self, context: Context, goals: Sequence[Goal] | None, member: int = 0) -> ModelSpec:
        """Describes one agent that trains on `goals`, or on any goal if None. Each `member` gets another seed."""
        context.require_declared(SIMULATOR)
        seed = seeding.derive(self.seed, "recognizer agent", member)
        learning = self.agent.model_copy(update={"train": self.agent.train.model_copy(update={"seed": seed})})
        own_goals = None if goals is None else tuple(goals)
        spec = ModelSpec(context.domain, learning, own_goals, versions=context.versions)
        spec = context.cache.with_final_key(spec)
        if spec.key in context.actor_keys:
            raise ConfigError(f"recognizer={self.name} would use the actor's own model. Change recognizer.seed.")
        if learning.train.time_feature or learning.train.frame_stack > 1 or learning.algorithm.name == "recurrent_ppo":
            raise ConfigError(f"recognizer={self.name} sees steps out of context, so its agents cannot have a memory.")
        return spec

    def specs(self, context: Context, goals: Sequence[Goal], member: int = 0) -> list[ModelSpec]:
        """Describes an agent for each goal, for `context.agents`. A goal-conditioned agent serves all the goals."""
        if self.agent.per_goal:
            return [self.spec(context, [goal], member) for goal in goals]
        trained_on = goals if self.agent.train.goals == TASK_GOALS else None
        return [self.spec(context, trained_on, member)] * len(goals)

    def learn_domain(self, context: Context, goals: Sequence[Goal]) -> None:
        """Trains the agents if they are goal-conditioned, since those do not depend on the candidates."""
        if not self.agent.per_goal:
            context.agents(self.models(context, goals))

    def models(self, context: Context, goals: Sequence[Goal]) -> list[ModelSpec]:
        """Lists the agents that the recognizer will train: by default, those that `labelled_episodes` needs."""
        return self.specs(context, goals) if context.training is None else []

    def labelled_episodes(self, context: Context, goals: Sequence[Goal], episodes: int) -> list[list[Observation]]:
        """Returns whole episodes for each goal: those in `context.training`, or else `episodes` simulated ones.

        A goal's list is empty if `context.training` has no episode toward that goal.
        """
        if context.training is not None:
            return [[seen for seen, its_goal in context.training if its_goal == goal] for goal in goals]
        agents = context.agents(self.specs(context, goals))
        played = context.simulate(agents, goals, episodes, seeding.derive(self.seed, "examples"))
        require_episodes(played, goals, self.name)
        return played


def require_episodes(simulated: Sequence[Sequence[Observation]], goals: Sequence[Goal], recognizer: str) -> None:
    for episodes, goal in zip(simulated, goals, strict=True):
        if not episodes:
            raise ConfigError(
                f"recognizer={recognizer}: its own agent never reached the goal {goal_label(goal)}. "
                "Raise recognizer.agent.train.timesteps, or choose another recognizer.agent.algorithm."
            )
