"""Actors that steer a planner or an agent somewhere else first, and only then to their goal."""

from collections import deque
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from gr_runner.actors.protocol import Briefing, Decide, Decision
from gr_runner.actors.steering import Ruler, Steerable
from gr_runner.config.base import NonNegative, Number, Settings
from gr_runner.types import Goal, State

_WAYPOINTS_DRAWN = 64


class Indirect(Settings):
    name: str
    base: Literal["planner", "agent"] | None
    """None is the planner where the environment has one."""
    temperature: NonNegative
    """The planner's."""

    def start_on(self, base: Steerable, briefing: Briefing) -> Decide:
        raise NotImplementedError


@dataclass(frozen=True)
class Steered:
    manner: Indirect
    base: Steerable

    def start(self, briefing: Briefing) -> Decide:
        return self.manner.start_on(self.base, briefing)


class Detour(Indirect):
    stretch: Annotated[Number, Field(ge=1, le=100)]

    def start_on(self, base: Steerable, briefing: Briefing) -> Decide:
        return _Detouring(self.stretch, base, briefing)


class Deceptive(Indirect):
    share: Annotated[Number, Field(gt=0, le=1)]

    def start_on(self, base: Steerable, briefing: Briefing) -> Decide:
        return _Feinting(self.share, base, briefing, wants_decoy=False)


class Switching(Deceptive):
    """Moves as a deceptive actor does, but means it."""

    def start_on(self, base: Steerable, briefing: Briefing) -> Decide:
        return _Feinting(self.share, base, briefing, wants_decoy=True)


class _Detouring:
    """Makes for a drawn place until the way so far and the way left add up to the stretch, and turns there.

    It measures as it goes, so what noise wastes before the turn counts toward the stretch.
    """

    def __init__(self, stretch: float, base: Steerable, briefing: Briefing) -> None:
        self._stretch, self._base, self._briefing = stretch, base, briefing
        self._steer, self._ruler = base.steering(briefing), Ruler(briefing.domain)
        self._last_point: np.ndarray | None = None
        self._walked = self._wanted = self._arrival = 0.0
        self._totals: deque[float] = deque(maxlen=self._ruler.geometry.turning_steps + 1)
        self._waypoint: Goal = None
        self._has_turned = False

    def __call__(self, state: State) -> Decision:
        if not self._has_turned:
            point = self._ruler.point(state)
            self._has_turned = self._is_long_enough(point)
            needs_waypoint = self._waypoint is None or self._ruler.to_go(point, self._waypoint) <= self._arrival
            if needs_waypoint and not self._has_turned:
                self._waypoint = self._drawn_waypoint(point)
                self._has_turned = self._waypoint is None
                self._arrival = 0.0 if self._has_turned else self._ruler.arrival(point, self._waypoint)
        return self._steer(state, self._briefing.goal if self._has_turned else self._waypoint)

    def _is_long_enough(self, point: np.ndarray) -> bool:
        left = self._ruler.to_go(point, self._briefing.goal)
        if self._last_point is None:
            self._wanted = self._stretch * left
        else:
            self._walked += float(self._ruler.geometry.step_lengths(np.array([self._last_point, point]))[0])
        self._last_point = point
        self._totals.append(self._walked + left)
        while_turning = (self._totals[-1] - self._totals[0]) / 2
        return self._totals[-1] + while_turning >= self._wanted

    def _drawn_waypoint(self, point: np.ndarray) -> Goal:
        """One that is far enough off the way, or else the farthest. None if all lie behind the goal."""
        ruler, goal = self._ruler, self._briefing.goal
        drawn = self._base.waypoints(self._briefing, _WAYPOINTS_DRAWN)
        if not drawn:
            return None
        there, onward = ruler.by_way_of(point, drawn, goal)
        usable = np.isfinite(there) & (there > ruler.geometry.goal_radius)
        usable &= ~ruler.passes_goal(point, goal, there, onward)
        lengths = np.minimum(there + onward - ruler.geometry.goal_radius, self._wanted - self._walked)
        return drawn[int(np.where(usable, lengths, -np.inf).argmax())] if usable.any() else None


class _Feinting:
    """Makes for another candidate, the decoy, until it has gone a share of the way there."""

    def __init__(self, share: float, base: Steerable, briefing: Briefing, wants_decoy: bool) -> None:
        self._share, self._briefing, self._wants_decoy = share, briefing, wants_decoy
        self._order = briefing.rng.permutation(len(briefing.others))  # Drawn first: a run without noise has it too.
        self._steer, self._ruler = base.steering(briefing), Ruler(briefing.domain)
        self._decoy: Goal = None
        self._left_at_turn = 0.0
        self._may_meet_goal = self._has_turned = False

    def __call__(self, state: State) -> Decision:
        if not self._has_turned:
            point = self._ruler.point(state)
            if self._decoy is None:
                self._choose_decoy(point)
            else:
                self._has_turned = self._is_time_to_turn(point)
        if self._has_turned:
            return self._steer(state, self._briefing.goal)
        return self._steer(state, self._decoy)._replace(goal=self._decoy if self._wants_decoy else None)

    def _choose_decoy(self, point: np.ndarray) -> None:
        """Any that it can make for without coming upon its goal; or else any at all."""
        ruler, goal = self._ruler, self._briefing.goal
        others = [self._briefing.others[index] for index in self._order]
        there, onward = ruler.by_way_of(point, others, goal)
        usable = np.isfinite(there) & (there > ruler.geometry.goal_radius)
        turns_in_time = self._share * there < ruler.to_go(point, goal) - ruler.geometry.stride
        is_safe = usable & (turns_in_time | ~ruler.passes_goal(point, goal, there, onward))
        self._has_turned = not usable.any()
        if not self._has_turned:
            index = int((is_safe if is_safe.any() else usable).argmax())
            self._decoy, self._may_meet_goal = others[index], not is_safe[index]
            whole_way = ruler.to_go(point, self._decoy) + ruler.geometry.goal_radius
            at_its_share = (1 - self._share) * whole_way - ruler.geometry.goal_radius
            self._left_at_turn = max(ruler.arrival(point, self._decoy), at_its_share)

    def _is_time_to_turn(self, point: np.ndarray) -> bool:
        ruler = self._ruler
        is_at_goal = self._may_meet_goal and ruler.to_go(point, self._briefing.goal) <= ruler.geometry.stride
        return is_at_goal or ruler.to_go(point, self._decoy) <= self._left_at_turn
