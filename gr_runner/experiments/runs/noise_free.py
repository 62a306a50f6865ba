"""How long an episode would have been without noise, which `rollout/suboptimality` compares it with."""

from gr_runner.actors.episode import EpisodeLoop
from gr_runner.actors.planner import Planner
from gr_runner.actors.protocol import Actor
from gr_runner.agents.actor import AgentActor
from gr_runner.types import Trajectory


class NoiseFreeSteps:
    def __init__(self, loop: EpisodeLoop, actor: Actor) -> None:
        self._loop, self._actor = loop, actor
        self._latest: Trajectory | None = None

    def of(self, episode: Trajectory) -> int | None:
        """The steps of a noise-free episode from the same start. None unless both episodes succeed."""
        domain, actor = self._loop.domain, self._actor
        if episode.goal is None or not episode.success:
            return None
        if isinstance(actor, Planner) and domain.is_built_in() and (occupancy_map := domain.occupancy_map()):
            return occupancy_map.fewest_steps(domain.position(episode.states)[0], domain.goal_position(episode.goal))
        # The latest one can be reused if it has the same start, unless the actor draws a decoy or a waypoint.
        may_reuse = isinstance(actor, AgentActor | Planner) and self._latest and self._latest.goal == episode.goal
        self._latest = self._loop.without_noise(actor, episode, self._latest if may_reuse else None)
        return len(self._latest) if self._latest.success else None
