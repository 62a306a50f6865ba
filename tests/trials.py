"""Quick ways to try an environment of `simulators`, and to follow the advice in a message."""

import re
import shlex
from typing import NamedTuple

import pytest
from support import plan

import gr_runner
from gr_runner.actors.statistics import rollout_metrics
from gr_runner.data.dataset import Dataset

BRIEF = [
    "train.timesteps=32",
    "train.eval.episodes=1",
    "rollout.episodes=2",
    "algorithm.params.policy_kwargs.net_arch=[8]",
]
PPO = [*BRIEF, "algorithm=ppo", *(f"algorithm.params.{p}" for p in ("n_steps=32", "batch_size=32", "n_epochs=1"))]
DQN = [*BRIEF, "algorithm=dqn", "algorithm.params.learning_starts=8", "algorithm.params.batch_size=8"]
SAC = [*BRIEF, "algorithm=sac", "algorithm.params.learning_starts=24", "algorithm.params.batch_size=8"]
TABLE = [*BRIEF[:3], "algorithm=q_learning"]
WALKER = ["actor.name=walker", "actor._target_=simulators.Walker", "rollout.episodes=2"]


def slow(*case):
    """A case of `parametrize` that is left to `make test-slow`."""
    return pytest.param(*case, marks=pytest.mark.slow)


def simulator(name, **kwargs):
    return ["env=gym", f"env.id=simulators:{name}-v0", *(f"env.kwargs.{key}={value}" for key, value in kwargs.items())]


def line(domain="LineDomain", **kwargs):
    keys = ["env=none", "env.name=line", f"env._target_=simulators.{domain}", "env.max_steps=12", "env.goals=[[0],[9]]"]
    return [*keys, *(f"env.kwargs.{key}={value}" for key, value in kwargs.items())]


class Trial(NamedTuple):
    data: Dataset
    warnings: list[str]
    metrics: dict[str, float]
    model: object

    def agent(self):
        return gr_runner.load_agent(self.model.path)


def trial(root, *overrides, folder=None):
    """The left half of a run, without its tracking and figures. A second one in `root` finds the model cached."""
    checked = plan(*overrides, f"output_root={root}")
    recording, warnings, models = checked.episodes, checked.warnings, {}
    if recording.agents:
        models = recording.agents.obtain(checked.cache, lambda spec, curve: None)
    actor = recording.actor_plan.actor(models)
    parent = folder or root
    folder = parent / f"dataset{len(list(parent.glob('dataset*')))}"
    groups, doubts = recording.record(actor, models, checked.observer, folder)
    return Trial(Dataset(folder), [*warnings, *doubts], rollout_metrics(groups), next(iter(models.values()), None))


def advice(message, after):
    """The overrides that follow these words in a message, as a shell would pass them on."""
    text = message[message.index(after) + len(after) :]
    typed = re.match(r"""( ('[^']+'|'"'"'|"'"|[\w.]+=[^\s,]*[^\s,.])+)+""", text)
    assert typed, message
    return shlex.split(typed[0])
