"""Actors play the episodes that recognizers are tested on.

An actor is any class with a method `start(briefing)`; see `Actor` for an example. To use your own, name it as the
`_target_` of a file `actor/NAME.yaml` in your config folder, and run with `actor=NAME` (docs/extending.md).

In reading order: `protocol` defines an actor, `episode` plays one episode, `noise` perturbs its actions, and `planner`
and `indirect` are the built-in actors that need no training. The RL agent is in `gr_runner.agents`.
"""

from gr_runner.actors.protocol import Actor, Briefing, Decide, Decision

__all__ = ["Actor", "Briefing", "Decide", "Decision"]
