"""Indirect actors, which steer the planner or an agent somewhere else first, and only then to the goal."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from gr_runner.actors.plan_following import PlanFollower, as_decide
from gr_runner.actors.protocol import Briefing, Decide, Decision
from gr_runner.actors.steering import Position, Steerable
from gr_runner.config.base import NonNegative, Number, Settings
from gr_runner.types import Goal, State

_WAYPOINTS_DRAWN = 64


class Indirect(Settings):
    """Heads for its `targets`, and for its goal once they run out."""

    name: str
    base: Literal["planner", "agent"] | None
    """The actor to steer. None means the planner where the environment has one, and otherwise the agent."""
    temperature: NonNegative
    """The planner's temperature."""

    wants_targets: ClassVar[bool] = False
    """Whether a target is its true goal while it heads there."""

    def start_on(self, base: Steerable, briefing: Briefing) -> Decide:
        """As `Actor.start`, with the actor to steer."""
        if briefing.domain.planning_task():
            return as_decide(self.in_planning_task(PlanFollower(briefing)))
        steer, here = base.steering(briefing), Position(briefing.domain)
        targets = self.targets(base, briefing, here)

        def decide(state: State) -> Decision:
            here.move_to(state)
            target = next(targets, briefing.goal)
            return steer(state, target)._replace(goal=target if self.wants_targets else None)

        return decide

    def targets(self, base: Steerable, briefing: Briefing, here: Position) -> Iterator[Goal]:
        """Yields a target for each step before the turn. `here` moves on between the steps."""
        raise NotImplementedError

    def in_planning_task(self, follower: PlanFollower) -> Iterator[Decision]:
        raise NotImplementedError


@dataclass(frozen=True)
class Steered:
    """An indirect actor joined with the actor that it steers, which together follow the `Actor` protocol."""

    indirect: Indirect
    base: Steerable

    def start(self, briefing: Briefing) -> Decide:
        return self.indirect.start_on(self.base, briefing)


class Detour(Indirect):
    """Goes by way of a random waypoint, so that its path is `stretch` times as long as the shortest."""

    stretch: Annotated[Number, Field(ge=1, le=100)]

    def in_planning_task(self, follower: PlanFollower) -> Iterator[Decision]:
        return follower.with_detour(self.stretch)

    def targets(self, base: Steerable, briefing: Briefing, here: Position) -> Iterator[Goal]:
        """The walked length is measured at each step, so whatever noise wastes before the turn counts toward it."""
        goal, waypoint, arrival_margin = briefing.goal, None, 0.0
        wanted, walked = self.stretch * here.remaining(goal), 0.0
        totals = deque([here.remaining(goal)], maxlen=here.geometry.turning_steps + 1)  # If it had turned at each step.
        # While the actor turns round, the total goes on growing at about half its recent rate.
        while totals[-1] + (totals[-1] - totals[0]) / 2 < wanted:
            if waypoint is None or here.remaining(waypoint) <= arrival_margin:
                waypoint = _best_waypoint(base.waypoints(briefing, _WAYPOINTS_DRAWN), here, goal, wanted - walked)
                if waypoint is None:
                    return
                arrival_margin = here.arrival_margin(waypoint)
            before = here.point
            yield waypoint
            walked += float(here.geometry.step_lengths(np.array([before, here.point]))[0])
            totals.append(walked + here.remaining(goal))


def _best_waypoint(drawn: list[Goal], here: Position, goal: Goal, wanted_length: float) -> Goal:
    """The first that gives a long enough route, or else the longest. None if none can be used."""
    if not drawn:
        return None
    outward, onward, touches_goal = here.via(drawn, goal)
    usable = np.isfinite(outward) & (outward > here.geometry.goal_radius) & ~touches_goal
    lengths = np.minimum(outward + onward - here.geometry.goal_radius, wanted_length)
    return drawn[int(np.where(usable, lengths, -np.inf).argmax())] if usable.any() else None


class Deceptive(Indirect):
    """Goes `share` of the way to another candidate, the decoy, and then turns to its goal."""

    share: Annotated[Number, Field(gt=0, le=1)]

    def in_planning_task(self, follower: PlanFollower) -> Iterator[Decision]:
        return follower.with_decoy(self.share, self.wants_targets)

    def targets(self, base: Steerable, briefing: Briefing, here: Position) -> Iterator[Goal]:
        """Prefers a decoy that it can approach without touching its goal. With another, it turns beside the goal."""
        goal, radius, stride = briefing.goal, here.geometry.goal_radius, here.geometry.stride
        # This is the attempt's first draw, so the same episode without noise gets the same decoy.
        candidates = [briefing.others[index] for index in briefing.rng.permutation(len(briefing.others))]
        outward, _, touches_goal = here.via(candidates, goal)
        usable = np.isfinite(outward) & (outward > radius)
        if not usable.any():
            return
        turns_in_time = self.share * outward < here.remaining(goal) - stride
        safe = usable & (turns_in_time | ~touches_goal)
        decoy = candidates[int((safe if safe.any() else usable).argmax())]
        after_share = (1 - self.share) * (here.remaining(decoy) + radius) - radius
        remaining_at_turn = max(here.arrival_margin(decoy), after_share)
        yield decoy
        while here.remaining(decoy) > remaining_at_turn and (safe.any() or here.remaining(goal) > stride):
            yield decoy


class Switching(Deceptive):
    """Moves as `Deceptive` does, but the decoy is its true goal until it turns."""

    wants_targets: ClassVar = True
