"""A mode from outside the package: the observer arrives late, and sees the last steps.

gr-runner --config-dir examples/extending env=puck actor=feint recognizer=heading observe.modes=[prefix,suffix]
"""

import numpy as np

from gr_runner.types import Observation


class Suffix:
    def select(self, episode: Observation, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.arange(len(episode) - count, len(episode))
