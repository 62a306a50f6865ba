"""What `large_data.py` measures: `python large_work.py WORK ARGUMENTS`."""

import sys

import gymnasium as gym
import numpy as np

PICTURE = (84, 84, 3)


class Wander(gym.Env):
    """A point that roams a square. Toward a goal with x > 0 an episode lasts `steps`, and else at most 100."""

    def __init__(self, steps: int, has_camera: bool = False) -> None:
        place = gym.spaces.Box(-1, 1, (2,))
        seen = gym.spaces.Box(0, 255, PICTURE, np.uint8) if has_camera else place
        self.observation_space = gym.spaces.Dict(observation=seen, achieved_goal=place, desired_goal=place)
        self.action_space, self._steps, self._has_camera = gym.spaces.Discrete(2), steps, has_camera

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self._place, self.goal, self._step = np.zeros(2, np.float32), np.ones(2, np.float32), 0
        return self._state(), {}

    def step(self, action: int) -> tuple[dict, float, bool, bool, dict]:
        self._place = (self._place + self.np_random.normal(0, 0.05, 2)).clip(-1, 1).astype(np.float32)
        self._step += 1
        is_over = self._step >= (self._steps if self.goal[0] > 0 else min(self._steps, 100))
        return self._state(), 0.0, False, is_over, {"is_success": False}

    def _state(self) -> dict:
        seen = self.np_random.integers(256, size=PICTURE, dtype=np.uint8) if self._has_camera else self._place
        return {"observation": seen, "achieved_goal": self._place, "desired_goal": self.goal.astype(np.float32)}


if "Wander-v0" not in gym.registry:
    gym.register("Wander-v0", "large_work:Wander")


def read_one(folder: str) -> None:
    import gr_runner

    gr_runner.load_dataset(folder).trajectory(7)


def read_views(folder: str) -> None:
    import gr_runner

    for view in gr_runner.load_dataset(folder).observations():
        assert len(view.states["observation"]) == len(view)


def compare(folder: str) -> None:
    import gr_runner
    from gr_runner.data.compare import first_difference

    assert first_difference(gr_runner.load_dataset(folder), gr_runner.load_dataset(folder)) is None


if __name__ == "__main__":
    {work.__name__: work for work in (read_one, read_views, compare)}[sys.argv[1]](*sys.argv[2:])
