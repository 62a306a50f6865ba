import numpy as np
import pytest

from gr_runner.types import Trajectory


def test_a_trajectory_checks_its_lengths():
    with pytest.raises(ValueError, match=r"T\+1 states"):
        Trajectory(np.zeros((3, 1)), np.zeros(3), np.zeros(3), np.zeros(3), True, False, True, None, 0)
