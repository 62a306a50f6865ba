"""The checks of a run's agents that depend on what the cache holds, or on a stored model's files."""

from pathlib import Path

from gr_runner.agents.cache import ModelCache
from gr_runner.agents.checks.memory import check_memory
from gr_runner.agents.checks.network import check_names
from gr_runner.agents.checks.trainable import check_preprocessing
from gr_runner.agents.importing.layouts import ModelChoice, find
from gr_runner.agents.importing.loading import load
from gr_runner.agents.plan import AgentPlan
from gr_runner.agents.policy.agent import NetworkAgent
from gr_runner.agents.spec import ModelSpec
from gr_runner.recognition.facts import EpisodeFacts


def check_models(
    agents: AgentPlan | None, specs: list[ModelSpec], facts: EpisodeFacts, cache: ModelCache, trusted: bool
) -> None:
    """Checks that loaded models fit the spaces, and that missing ones fit their parent and the memory."""
    if facts.action_space is None:
        return
    spaces = (facts.observation_space, facts.action_space)
    for files in {files.weights: files for files in (agents.loaded.values() if agents else ())}.values():
        load(files, trusted, spaces)
    # Specs that share their settings differ only in their goals, so checking one of them is enough.
    missing = {id(spec.learning): spec for spec in specs if not cache.has(spec.key)}
    for spec in missing.values():
        # Only the actor's parent is checked, since a recognizer's may not be trained yet.
        if spec.parent is not None and agents is not None and spec.key in agents.keys:
            parent = load(find(Path(spec.parent.path), ModelChoice()), trusted, spaces)
            if isinstance(parent, NetworkAgent):
                inputs = parent.inputs.for_training()
                check_preprocessing(spec, inputs.waves, inputs.frame_stack, parent.inputs.normalization is not None)
        check_memory(spec, *spaces)
        check_names(spec)
