"""Loading a trained policy from Python."""

from gr_runner.agents.importing.layouts import ModelChoice
from gr_runner.agents.importing.loading import load
from gr_runner.agents.importing.references import model_files
from gr_runner.agents.policy.agent import Agent
from gr_runner.agents.policy.translated import in_its_own_spaces
from gr_runner.api.arguments import AnyPath, default_store


def load_agent(path: AnyPath, which: str | int = "final", trust_pickle: bool = False) -> Agent:
    """Loads a trained policy, without building a simulator.

    Args:
        path: Anything that `model.path` takes. `runs:/ID` is looked up in the default MLflow store.
        which: `final`, `best`, or for an RL Zoo run also `last_checkpoint` or a step count.
        trust_pickle: Whether a model that needs its author's own classes may run the code that it holds.

    Returns:
        The agent. If it has a memory, call its `reset` between episodes.

    Example:
        >>> agent = gr_runner.load_agent(result.models[0].path)
        >>> action = agent.act({key: values[0] for key, values in episode.states.items()})
    """
    files = model_files(str(path), ModelChoice(str(which)), default_store())
    return in_its_own_spaces(load(files, trust_pickle), files.manifest)
