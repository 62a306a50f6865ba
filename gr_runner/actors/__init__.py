"""Who plays the episodes: the RL agent, or a class of the user's own that follows `Actor`."""

from gr_runner.actors.protocol import Actor, Briefing, Decide, Decision

__all__ = ["Actor", "Briefing", "Decide", "Decision"]
