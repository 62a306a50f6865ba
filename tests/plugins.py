"""Classes that the tests' configs name by `_target_`, as a user's would."""

import os
import signal
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from gr_runner.actors import Decision
from gr_runner.recognition.nearest_goal import NearestGoal


class Mishap(BaseCallback):
    """At a step, raises, exits or signals its own process. The environment, not the config, arms it, so that the
    cache key stays the same. With MISHAP_ONCE naming a file, it happens only while that file is absent."""

    def __init__(self, step, seed=None):
        super().__init__()
        self.step, self.seed = step, seed

    def _on_step(self):
        how, once = os.environ.get("MISHAP"), os.environ.get("MISHAP_ONCE")
        rank_matches = os.environ.get("MISHAP_RANK", os.environ.get("RANK")) == os.environ.get("RANK")
        if not how or self.num_timesteps < self.step or self.seed not in (None, self.model.seed) or not rank_matches:
            return True
        if once and Path(once).exists():
            return True
        if once:
            Path(once).touch()
        if how == "raise":
            raise RuntimeError("the callback broke")
        if how == "exit":
            sys.exit(3)
        os.kill(os.getpid(), getattr(signal, how))
        return True


class SaveWeights(BaseCallback):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def _on_step(self):
        return True

    def _on_training_end(self):
        arrays = {name: value.numpy() for name, value in self.model.policy.state_dict().items()}
        arrays["statistics"] = self.model.get_vec_normalize_env().moments.var
        arrays["own_observation"] = self.model.get_vec_normalize_env().get_original_obs()["observation"]
        np.savez(Path(self.folder, f"rank{os.environ['RANK']}.npz"), **arrays)


class BrokenRenderer(gym.Wrapper):
    def __init__(self, env, aborts=False):
        super().__init__(env)
        self.aborts = aborts

    def render(self):
        if self.aborts:
            os.kill(os.getpid(), signal.SIGKILL)
        raise RuntimeError("no display")


class HiddenGoal(gym.Env):
    """A goal environment that keeps its goal where nothing can set it."""

    action_space = gym.spaces.Box(-1, 1, (1,), np.float32)
    observation_space = gym.spaces.Dict(
        dict.fromkeys(("observation", "achieved_goal", "desired_goal"), gym.spaces.Box(-9, 9, (1,)))
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = np.zeros(1, np.float32)
        return self.observe(), {}

    def observe(self):
        return {"observation": self.position, "achieved_goal": self.position, "desired_goal": np.full(1, 8, np.float32)}

    def step(self, action):
        self.position += 0.1  # In place, as some simulators do.
        return self.observe(), -1.0, False, False, {"step_task_completions": []}


gym.register("HiddenGoal-v0", HiddenGoal, max_episode_steps=20)


class Constant:
    def learn_domain(self, context, goals):
        pass

    def adapt(self, context, goals):
        self.count = len(goals)

    def score(self, observations):
        return np.zeros((len(observations), self.count))


class Meddler(Constant):
    def score(self, observations):
        observations[0].actions[:] = 0


class Undecided(Constant):
    def score(self, observations):
        return super().score(observations) * np.nan


class FixedSteps:
    def __init__(self, steps):
        self.steps = steps

    def select(self, episode, count, rng):
        return self.steps


class Spy(Constant):
    """Keeps what it was given, where a test in the same process can look."""

    gives_probabilities = True
    last = None

    def __init__(self, **settings):
        self.settings = settings

    def adapt(self, context, goals):
        super().adapt(context, goals)
        self.context, self.goals, Spy.last = context, goals, self

    def score(self, observations):
        return super().score(observations) + 1 / self.count


class SureOfNothing(Constant):
    def open_set_doubt(self, observations):
        """Right whenever the outsider is the lava goal (1, 3), the only one left of column 2."""
        return np.array([-view.states["achieved_goal"][-1, 0] for view in observations])


class NearestByPrefixes(NearestGoal):
    """It changes `score`, so the `score_steps` that it inherits must not be trusted."""

    def score(self, observations):
        return super().score(observations)


class NeedsTwoSteps(Constant):
    def score(self, observations):
        return super().score(observations) + min(view.steps[1] for view in observations)


class Memoriser(Spy):
    """Counts the views of tracks that it learnt from. Its doubt is how many those are."""

    recognised = 0

    def score(self, observations):
        learnt = {tuple(state) for seen, _ in self.context.training for state in seen.states.tolist()}
        Memoriser.recognised += sum(tuple(view.states[0].tolist()) in learnt for view in observations)
        return super().score(observations)

    def open_set_doubt(self, observations):
        return np.full(len(observations), len(self.context.training))


class Scripted:
    """An actor that gives what it is told to, and keeps its briefings."""

    briefings = ()

    def __init__(self, action, change_at=0):
        self.action, self.change_at = action, change_at

    def start(self, briefing):
        Scripted.briefings += (briefing,)
        steps = iter(range(10**6))
        return lambda state: Decision(self.action, goal=briefing.others[0] if next(steps) < self.change_at else None)
