"""How long an episode would have been without noise, which `rollout/suboptimality` compares it with."""

import dataclasses

from gr_runner.actors.episode import EpisodeLoop
from gr_runner.actors.noise import NoNoise
from gr_runner.actors.planner import Planner
from gr_runner.actors.protocol import Actor
from gr_runner.agents.actor import AgentActor
from gr_runner.types import Trajectory, same_state, take_states


class NoiseFreeSteps:
    def __init__(self, loop: EpisodeLoop, actor: Actor) -> None:
        self._loop, self._actor = dataclasses.replace(loop, noise=NoNoise(), deterministic=True), actor
        self._latest: Trajectory | None = None

    def of(self, episode: Trajectory) -> int | None:
        """The steps of a noise-free episode from the same start. None unless both episodes succeed."""
        domain, actor, latest = self._loop.domain, self._actor, self._latest
        if episode.goal is None or not episode.success:
            return None
        if isinstance(actor, Planner) and domain.is_built_in() and (occupancy_map := domain.occupancy_map()):
            return occupancy_map.fewest_steps(domain.position(episode.states)[0], domain.goal_position(episode.goal))
        # The latest one is reused if it has the same start, unless the actor draws a decoy or a waypoint.
        if not (latest and isinstance(actor, AgentActor | Planner) and _same_task(latest, episode)):
            latest = self._latest = self._loop.attempt(actor, episode.goal, episode.number, episode.attempts - 1)
        return len(latest) if latest.success else None


def _same_task(one: Trajectory, other: Trajectory) -> bool:
    return one.goal == other.goal and same_state(take_states(one.states, 0), take_states(other.states, 0))
