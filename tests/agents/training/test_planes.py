"""Observations with three axes that are no pictures are taken as SB3 takes them."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack
from support import plan, tiny, train, weights
from training_plugins import Planes

import gr_runner
from gr_runner.agents.policy.inputs import FrameStack
from gr_runner.experiments.runs.checks.typed_keys import TypedKeys

PLANES = "env.id=training_plugins:Planes-v0"


@pytest.mark.parametrize("shape", [(2, 5, 5), (5, 5, 2), (3, 4), (4,)])
@pytest.mark.parametrize(("high", "dtype"), [(1, np.float32), (255, np.uint8), (9, np.uint8)])
def test_frames_are_stacked_as_vecframestack_does(shape, high, dtype):
    env = Planes()
    env.observation_space = gym.spaces.Box(0, high, shape, dtype)
    plain = DummyVecEnv([lambda: env])
    theirs = VecFrameStack(plain, 3)
    ours = FrameStack(3, theirs.observation_space)
    assert ours.shapes({"": shape}) == {"": theirs.observation_space.shape}
    stacked = theirs.reset()
    for _ in range(4):
        assert np.array_equal(ours(plain.buf_obs[None][0], None), stacked[0])
        stacked = theirs.step(np.zeros((1, 1)))[0]


def test_an_agent_on_stacked_planes_trains_and_acts(run):
    result = run(*tiny("gym", "sac"), PLANES, "train.frame_stack=2", "rollout.episodes=1")
    assert gr_runner.load_agent(result.models[0].path).observation_space.shape == (2, 5, 10)


@pytest.mark.parametrize(
    ("algorithm", "argument"),
    [("sac", "features_extractor_kwargs.normalized_image=true"), ("ppo", "normalize_images=false")],
)
def test_normalized_planes_get_a_cnn_that_learns(algorithm, argument, tmp_path):
    overrides = [*tiny("gym", algorithm), PLANES, "env.kwargs={side:36,in_dict:true}"]
    overrides.append(f"algorithm.params.policy_kwargs.{argument}")
    assert not TypedKeys().add(plan(*overrides)).reasons
    early, late = (weights(train(tmp_path, *overrides, f"train.timesteps={steps}")) for steps in (24, 40))
    convolution = next(name for name in early if ".cnn.0.weight" in name)
    assert not np.array_equal(early[convolution], late[convolution])
