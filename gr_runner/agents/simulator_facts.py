"""The parts of a cache key that can only be found by building the training simulator."""

import contextlib
from typing import NamedTuple

from gr_runner.agents.trainer_choice import obstacle_in_spaces
from gr_runner.envs.domain import Domain
from gr_runner.envs.simulators.randomness import independent_episode
from gr_runner.storage.provenance.opened_files import as_they_are_now, files_read_by
from gr_runner.storage.provenance.own_sources import Source, digest_of
from gr_runner.tools.files import json_digest


class SimulatorFacts(NamedTuple):
    ppo_obstacle: str | None
    """What in the simulator's spaces keeps a PPO from the fast trainer."""
    files: dict[str, str]
    """The digests of the files that the user's code read on import, to build the simulator, or in its first step."""


_known: dict[str, SimulatorFacts] = {}
"""Remembered because a job may have a spec for each goal, and building a simulator is slow."""


def simulator_facts(domain: Domain, sources: list[Source]) -> SimulatorFacts:
    key = json_digest([domain.identity(), [str(source.path) for source in sources], digest_of(sources)])
    if key in _known and as_they_are_now(_known[key].files, sources) == _known[key].files:
        return _known[key]
    obstacle = None
    # A failure is ignored here, because the checks of the environment run later and explain it.
    with contextlib.suppress(Exception), domain.make() as env:
        obstacle = obstacle_in_spaces(env.observation_space, env.action_space)
        if sources:
            with independent_episode(env, 0):
                domain.reset(env, domain.goal_pool()[0], 0)
                env.step(env.action_space.sample())
    _known[key] = SimulatorFacts(obstacle, files_read_by(sources, ("import", "training")))
    return _known[key]
