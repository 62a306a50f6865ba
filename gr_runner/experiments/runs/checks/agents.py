"""The checks of a run's agents that need more than a spec: the cache, or a model's files."""

from pathlib import Path

from gr_runner.agents.actor import AgentPlan
from gr_runner.agents.cache import ModelCache
from gr_runner.agents.checks.combinations import check_stacked_replay
from gr_runner.agents.checks.sizes import check_memory
from gr_runner.agents.importing.layouts import ModelChoice, find
from gr_runner.agents.importing.loading import check_fit
from gr_runner.agents.spec import ModelSpec, check_waves
from gr_runner.config.algorithms import algorithm_constructor
from gr_runner.recognition.facts import EpisodeFacts


def check_models(
    agents: AgentPlan | None, specs: list[ModelSpec], facts: EpisodeFacts, cache: ModelCache, trusted: bool
) -> None:
    """Models that are loaded must fit the spaces, and those that are yet to be trained this machine's memory."""
    if facts.action_space is None:
        return
    spaces = (facts.observation_space, facts.action_space)
    for files in {files.weights: files for files in (agents.loaded.values() if agents else ())}.values():
        check_fit(files, trusted, *spaces)
    # The specs of one goal each differ in nothing that is checked here.
    missing = {id(spec.learning): spec for spec in specs if not cache.has(spec.key)}
    for spec in missing.values():
        check_memory(spec.learning, spec.params, spec.uses_dynamics, *spaces)
        if spec.parent is not None and agents is not None and spec.key in agents.keys:
            inputs = check_fit(find(Path(spec.parent.path), ModelChoice()), trusted, *spaces)
            check_waves(spec, inputs.for_training().waves)
            if algorithm_constructor(spec.learning.algorithm.target).is_off_policy:
                normalizes = inputs.normalization is not None or spec.learning.train.normalize.rewards
                check_stacked_replay(inputs.for_training().frame_stack, normalizes)
