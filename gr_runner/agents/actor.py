"""The actor that plays with trained RL policies."""

import dataclasses
from collections.abc import Sequence
from typing import cast

from gr_runner.actors.protocol import Briefing, Decide, Decision, PolicyActor
from gr_runner.actors.steering import Steer, drawn_goals
from gr_runner.types import Goal, Policy, State, canonical, state_parts


@dataclasses.dataclass(frozen=True)
class AgentActor:
    """Plays each goal with its policy. A goal-conditioned agent has the same policy for all goals."""

    policies: dict[Goal, Policy]
    known_goals: Sequence[Goal] | None = None
    """The goals that the policies were trained on, or None if they were trained on the whole goal space."""

    def start(self, briefing: Briefing) -> Decide:
        return PolicyActor(self.policies[briefing.goal]).start(briefing)

    def steering(self, briefing: Briefing) -> Steer:
        """Steers by showing the policy the target as its goal. A car brakes before it turns to a new target."""
        started: dict[int, Decide] = {}
        heading_for: Goal = None

        def steer(state: State, target: Goal) -> Decision:
            nonlocal heading_for
            if heading_for not in (None, target) and (braking := briefing.domain.braking_action(state)) is not None:
                return Decision(braking)
            heading_for = target
            policy = self.policies.get(target, self.policies[briefing.goal])
            if id(policy) not in started:
                started[id(policy)] = PolicyActor(policy).start(briefing)
            if target != briefing.goal:
                shown = state_parts(state)["desired_goal"]
                desired = briefing.domain.goal_vector(target).astype(shown.dtype).reshape(shown.shape)
                state = {**state_parts(state), "desired_goal": desired}
            return cast(Decision, started[id(policy)](state))

        return steer

    def waypoints(self, briefing: Briefing, count: int) -> list[Goal]:
        if self.known_goals is None and (drawn := drawn_goals(briefing, count)):
            return drawn
        known = canonical(self.known_goals or briefing.others)
        return [known[index] for index in briefing.rng.permutation(len(known))[:count]]
