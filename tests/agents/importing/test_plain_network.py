"""A plain MLP acts without torch, and exactly as it would by way of torch."""

import copy
import pickle
import sys

import numpy as np
import pytest
from support import cli, tiny, train

import gr_runner
from gr_runner.agents.importing.archive import Archive
from gr_runner.agents.importing.plain_network import plain_network
from gr_runner.agents.policy.torch_network import network_of

KWARGS = "algorithm.params.policy_kwargs"


@pytest.mark.parametrize(
    ("env", "algorithm", "changes", "is_plain"),
    [
        *(("point_maze_obstacles", name, [], True) for name in ("sac", "td3", "tqc", "ppo")),
        ("bit_flipping", "dqn", [], True),
        ("bit_flipping", "a2c", [f"{KWARGS}.activation_fn=ReLU", f"{KWARGS}.net_arch=[3,1,5]"], True),
        ("gym", "ddpg", [f"{KWARGS}.activation_fn=Tanh"], True),
        ("gym", "ppo", [f"{KWARGS}.net_arch=[]"], True),
        ("gym", "sac", [f"{KWARGS}.activation_fn=ELU"], False),
        ("gym", "ppo", ["algorithm.params.use_sde=true"], False),
        ("gym", "crossq", [], False),
    ],
)
def test_the_weights_are_those_that_torch_reads(env, algorithm, changes, is_plain, root):
    model = train(root, *tiny(env, algorithm), *changes)
    direct = plain_network(Archive(model.path / "model.zip", trusted=False))
    assert (direct is not None) == is_plain
    if direct is not None:
        rebuilt = network_of(gr_runner.load_agent(model.path).policy)
        np.testing.assert_equal(vars(direct.mlp), vars(rebuilt.mlp))
        assert all(layer.weight.flags.c_contiguous for layer in direct.mlp.layers)
        assert (direct.kind, direct.action_space) == (rebuilt.kind, rebuilt.action_space)
        assert list(getattr(direct.observation_space, "keys", list)()) == list(
            getattr(rebuilt.observation_space, "keys", list)()
        )


def test_an_agent_can_be_copied_and_still_tells_its_hyperparameters(default_run):
    agent = gr_runner.load_agent(default_run.models[0].path)
    assert copy.deepcopy(agent).hyperparameters["gamma"] == pickle.loads(pickle.dumps(agent)).hyperparameters["gamma"]
    assert agent.hyperparameters["gamma"] == 0.97


def test_a_cached_job_imports_no_torch(default_run, root):
    program = "import sys; from gr_runner.cli.main import main; main(); print('torch' in sys.modules)"
    arguments = [f"output_root={root}", "rollout.episodes=1", "video.episodes=0", "recognizer=nearest_goal"]
    code, output = cli(*arguments, command=[sys.executable, "-c", program])
    assert code == 0 and output.endswith("False\n"), output
