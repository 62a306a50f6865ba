"""A user's own algorithms, callbacks and environments, as the tests of training settings name them."""

from collections import OrderedDict

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.torch_layers import FlattenExtractor


class PassingSac(sb3.SAC):
    def __init__(self, *args, bonus=0.0, **kwargs):
        super().__init__(*args, **kwargs)
        self.bonus = bonus


class SmallSac(PassingSac):
    def __init__(self, policy, env, **kwargs):
        kwargs.setdefault("buffer_size", 25)
        super().__init__(policy, env, **kwargs)


class Flattening(FlattenExtractor):
    pass


class ScaledRollouts(RolloutBuffer):
    def __init__(self, *args, scale=2.0, **kwargs):
        super().__init__(*args, **kwargs)
        self.scale = scale

    def add(self, observation, action, reward, *rest):
        super().add(observation, action, reward * self.scale, *rest)


class Logs(BaseCallback):
    def _on_step(self):
        self.logger.record("custom/x", self.num_timesteps)
        self.logger.record_mean("custom/mean", self.num_timesteps)
        if self.n_calls == 3:
            self.logger.record("once", torch.tensor(7.0))
            self.logger.record("eval/success_rate", np.float32(1))
            self.logger.record("train/note", "text")
            self.logger.dump(self.num_timesteps)
        return True


class Nudges(BaseCallback):
    def _on_step(self):
        next(self.model.policy.parameters()).data += 1e-3
        return True


class Meddles(BaseCallback):
    """Reaches into the model when training starts."""

    def __init__(self, how, path=None):
        super().__init__()
        self.how, self.path = how, path

    def _on_training_start(self):
        model = self.model
        actor = getattr(model, "actor", model.policy)
        first = next(actor.parameters())
        if self.how == "freezes":
            first.requires_grad_(False).fill_(0.25)
        elif self.how == "sets_weights":
            first.data.fill_(0.25)
        elif self.how == "decays":
            actor.optimizer.param_groups[0]["weight_decay"] = 1e6
        elif self.how == "loads":
            model.load_replay_buffer(self.path)

    def _on_step(self):
        return True

    def _on_training_end(self):
        if self.how == "saves":
            self.model.save_replay_buffer(self.path)


class Planes(gym.Env):
    """Float planes with their channels first, as in a board game. SB3 does not take them for a picture."""

    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, side=5, in_dict=False):
        planes = gym.spaces.Box(0, 1, (2, side, side))
        self.observation_space = gym.spaces.Dict(planes=planes) if in_dict else planes

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.step(np.zeros(1))[0], {}

    def step(self, action):
        return self.observation_space.sample(), float(action[0]), False, False, {}


class Unsorted(gym.Env):
    """Its Dict is not in sorted order, and it has a category."""

    observation_space = gym.spaces.Dict(
        OrderedDict(z=gym.spaces.Box(-9, 9, (2,)), kind=gym.spaces.Discrete(3), a=gym.spaces.Box(-9, 9, (1,)))
    )
    action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(np.zeros(1))[0], {}

    def step(self, action):
        draws = self.np_random.uniform(-1, 1, 3).astype(np.float32)
        return {"a": draws[:1], "kind": int(self.np_random.integers(3)), "z": draws[1:]}, 0.0, False, False, {}


class Screen(gym.Env):
    """A picture whose brightness counts the steps, with a reward of 1 for each."""

    observation_space = gym.spaces.Box(0, 255, (48, 48, 3), np.uint8)
    action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        self.steps = -1
        return self.step(None)[0], {}

    def step(self, action):
        self.steps += 1
        return np.full((48, 48, 3), self.steps, np.uint8), 1.0, False, False, {}


class AtariEnv(Screen):
    """The Zoo knows an Atari game by this name in its entry point."""


class Counting(gym.Env):
    """Any step or reset, of any copy, changes what all the copies do next."""

    observation_space = gym.spaces.Box(-1, 1, (1,))
    action_space = gym.spaces.Discrete(2)
    calls = 0

    def reset(self, seed=None, options=None):
        return self.step(0)[0], {}

    def step(self, action):
        Counting.calls += 1
        return np.sin([Counting.calls], dtype=np.float32), float(action) * np.random.random(), False, False, {}


for kind in (Counting, Planes, Unsorted, Screen, AtariEnv):
    gym.register(f"{kind.__name__}-v0", f"training_plugins:{kind.__name__}", max_episode_steps=9)


class PassingPpo(sb3.PPO):
    pass
