"""Tells the oracle the truth of a run: its actor, its noise and its world."""

import dataclasses

import numpy as np

from gr_runner.actors.noise import Noise, RandomOptimalism
from gr_runner.actors.planner import Planner
from gr_runner.actors.protocol import Actor, Briefing
from gr_runner.agents.actor import AgentActor
from gr_runner.agents.policy.agent import Agent, NetworkAgent
from gr_runner.config.observing import AssumeSettings
from gr_runner.errors import UnfitRecognizerError
from gr_runner.evaluation.oracle import grids
from gr_runner.evaluation.oracle.chain import Chain
from gr_runner.evaluation.oracle.recognizer import Episodes, Oracle
from gr_runner.evaluation.oracle.replay import Replay
from gr_runner.recognition.plan import RecognizerPlan
from gr_runner.recognition.prepared import PreparedRecognizer
from gr_runner.types import Goal


def prepare_oracle(actor: Actor, noise: Noise, plan: RecognizerPlan) -> PreparedRecognizer:
    """Takes the place of `plan.prepare`. The oracle is told the truth, whatever `assume` tells other recognizers."""
    setup = dataclasses.replace(plan.setup, assume=AssumeSettings(goals=plan.setup.assume.goals))
    plan, domain, goals = dataclasses.replace(plan, setup=setup), setup.facts.domain, setup.candidates.goals
    oracle = plan.build()
    assert isinstance(oracle, Oracle)
    states, limit = grids.size_of(domain)
    oracle.tell({goal: _episodes(actor, noise, plan, goal, limit) for goal in goals}, states, limit)
    return PreparedRecognizer(oracle, plan.context_for(oracle), goals)


def _episodes(actor: Actor, noise: Noise, plan: RecognizerPlan, goal: Goal, limit: int) -> Episodes:
    domain, space, rollout = plan.setup.facts.domain, plan.setup.facts.action_space, plan.rollout
    player = actor.policies[goal] if isinstance(actor, AgentActor) else actor
    assert isinstance(player, Planner | Agent) and space is not None and rollout is not None
    if isinstance(player, Agent) and player.remembers:  # A memory that train.init_from passes on shows only here.
        raise UnfitRecognizerError(f"recognizer={plan.name} cannot be exact for an agent with a memory. Use another.")
    briefing = Briefing(domain, space, goal, (), np.random.default_rng(0), rollout.deterministic)
    warmup_steps = noise.warmup_steps if isinstance(noise, RandomOptimalism) else 0
    if (grid := grids.tables_of(domain, goal)) is None:
        assert isinstance(player, Planner | NetworkAgent)
        return Replay(player, briefing, noise, warmup_steps)
    chances = grids.action_chances(player, briefing, noise, grid.readings)
    return Chain(grid, chances, warmup_steps, limit, not rollout.require_success, plan.setup.observe.sensor_noise)
