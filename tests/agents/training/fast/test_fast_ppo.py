"""The fast PPO is the same algorithm as stock SB3's."""

import copy
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from support import same_weights, tiny, train, train_with_interruption, weights

from gr_runner.agents.training.fast.ppo import FastPpo
from gr_runner.agents.training.loop import DivergedError

CARTPOLE = [*tiny("gym", "ppo"), "env.id=CartPole-v1"]
MAZE = tiny("point_maze_obstacles", "ppo")


def cartpole():
    """Some episodes fall, and some meet the time limit."""
    return gym.make("CartPole-v1", max_episode_steps=14)


class Drift(gym.Env):
    """Unsorted entries of several shapes and types, and actions that are often clipped."""

    observation_space = gym.spaces.Dict(
        [("z", gym.spaces.Box(-99, 99, (2, 2), np.float64)), ("bits", gym.spaces.MultiBinary(3))]
    )
    action_space = gym.spaces.Box(-0.5, 1, (2,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = self.np_random.normal(size=(2, 2)), 0
        return self.step(np.zeros(2))[0], {}

    def step(self, action):
        self.place, self.steps = self.place + action, self.steps + 1
        state = {"bits": self.np_random.integers(2, size=3, dtype=np.int8), "z": self.place}
        return state, -np.abs(self.place).mean(), self.np_random.random() < 0.1, self.steps > 6, {}


def learned(kind, make, settings):
    settings = {"n_steps": 20, "batch_size": 20, "n_epochs": 3, "learning_rate": 3e-3, **copy.deepcopy(settings)}
    settings["policy_kwargs"] = {"net_arch": [16, 16], **settings.get("policy_kwargs", {})}
    env = DummyVecEnv([make] * settings.pop("n_envs", 2))
    if settings.pop("normalize", False):
        env = VecNormalize(env, norm_obs_keys=["z"] if make is Drift else None)
    model = kind("MultiInputPolicy" if make is Drift else "MlpPolicy", env, seed=1, **settings)
    model.set_logger(Logger(None, []))
    model.before = copy.deepcopy(model.policy.state_dict())
    if kind is not PPO:
        model.accelerate()
    return model.learn(3 * 20 * env.num_envs, log_interval=None)


Fast = type("PPO", (FastPpo, PPO), {})
SETTINGS = {
    "defaults": {},
    "value clipping": {"clip_range_vf": 0.02, "clip_range": 0.02, "vf_coef": 0.9, "gae_lambda": 0.8, "gamma": 0.9},
    "entropy, raw advantages": {"ent_coef": 0.3, "normalize_advantage": False, "max_grad_norm": 1e6},
    "target_kl": {"target_kl": 1e-4, "n_epochs": 10},
    "schedules": {name: LinearSchedule(0.01, 0.002, 1) for name in ("learning_rate", "clip_range", "clip_range_vf")},
    "ragged": {"batch_size": 16, "normalize": True, "policy_kwargs": {"activation_fn": torch.nn.ReLU}},
    "a last batch of one": {"batch_size": 19, "n_envs": 1, "policy_kwargs": {"net_arch": {"pi": [], "vf": [5, 6, 7]}}},
    "other Adam": {"policy_kwargs": {"optimizer_kwargs": {"betas": (0.5, 0.9), "eps": 1e-4}}, "max_grad_norm": 0.2},
}


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")
@pytest.mark.parametrize("make", [cartpole, Drift])
@pytest.mark.parametrize("case", SETTINGS)
def test_three_rollouts_give_stock_weights_and_logs(make, case, tmp_path):
    stock, fast = (learned(kind, make, SETTINGS[case]) for kind in (PPO, Fast))
    assert fast.rule is not None and (fast._n_updates < 30 or case != "target_kl")
    fast.save(tmp_path / "model.zip", exclude=["before"])
    loaded = PPO.load(tmp_path / "model.zip")
    for name, expected in stock.policy.state_dict().items():
        assert (expected - stock.before[name]).abs().max() > 2e-4
        torch.testing.assert_close(loaded.policy.state_dict()[name], expected, atol=1e-5, rtol=1e-4)
    states = (model.policy.optimizer.state_dict() for model in (loaded, stock))
    torch.testing.assert_close(*(state["state"] for state in states), atol=1e-5, rtol=1e-3)
    assert fast.logger.name_to_value == pytest.approx(stock.logger.name_to_value, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize(
    "overrides",
    [
        [*MAZE, "train.n_envs=2", "train.normalize.rewards=true", "train.frame_stack=2", "train.waves=[3]"],
        [*MAZE, "curiosity=forward", "guidance.alpha=0.5"],
        [*CARTPOLE, "train.time_feature=true"],
    ],
)
def test_a_whole_training_gives_stock_weights_and_curves(overrides, tmp_path):
    fast, stock = (train(tmp_path, *overrides, f"train.fast_ppo={flag}") for flag in ("true", "false"))
    assert fast.key != stock.key and not same_weights(fast, stock)
    torch.testing.assert_close(weights(fast), weights(stock), atol=1e-4, rtol=1e-3)
    assert fast.curve()[-1][1] == pytest.approx(stock.curve()[-1][1], rel=1e-2, abs=1e-4)


def test_it_resumes_bit_for_bit(tmp_path):
    overrides = [*MAZE, "train.timesteps=128", "train.eval.every=32", "train.checkpoint_seconds=0"]
    overrides += ["train.stop_at_success=null", "algorithm.params.learning_rate=lin_1e-2"]
    resumed = train_with_interruption(tmp_path, *overrides, at_step=96)
    unbroken = train(tmp_path / "unbroken", *overrides)
    assert resumed.source == "resumed" and same_weights(resumed, unbroken)


def test_divergence_is_refused(tmp_path):
    with pytest.raises(DivergedError):
        train(tmp_path, *CARTPOLE, "algorithm.params.learning_rate=1e30", "train.timesteps=64")


@pytest.mark.slow
def test_stock_sb3_trains_its_zip_further_without_gr_runner(tmp_path):
    script = "import sys; sys.modules['gr_runner'] = None; import gymnasium, stable_baselines3 as sb3; "
    script += "sb3.PPO.load(sys.argv[1], gymnasium.make('CartPole-v1')).learn(32)"
    subprocess.run([sys.executable, "-c", script, train(tmp_path, *CARTPOLE).path / "model.zip"], check=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "figure", "good"),
    [
        (["env=gym", "env.id=CartPole-v1", "train.timesteps=12288", "train.eval.every=12288"], "mean_return", 100),
        (["rollout=per_goal", "train.timesteps=10240", "train.stop_at_success=null"], "success_rate", 0.5),
    ],
)
def test_it_learns_as_well_as_stock_over_four_seeds(overrides, figure, good, root):
    brief = ["algorithm=ppo", *overrides, "train.eval.episodes=30"]
    fast, stock = (
        [train(root, *brief, f"seed={seed}", f"train.fast_ppo={flag}").curve()[-1][1] for seed in range(4)]
        for flag in ("true", "false")
    )
    fast, stock = (np.array([scalars[f"eval/{figure}"] for scalars in ends]) for ends in (fast, stock))
    print(f"{figure}: fast {fast.round(2)}, stock {stock.round(2)}")
    assert fast.mean() >= 0.9 * stock.mean() and stock.mean() > good
