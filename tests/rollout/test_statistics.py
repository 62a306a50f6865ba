import numpy as np
import pytest

from gr_runner.rollout.statistics import GoalStatistics


def test_path_distance_compares_equal_fractions_of_the_way():
    line = np.stack([np.linspace(0, 1, 5), np.zeros(5)], axis=1)
    slower_and_above = np.stack([np.linspace(0, 1, 9), np.full(9, 3.0)], axis=1)
    assert GoalStatistics(None, paths=[line, line, slower_and_above]).path_distance() == pytest.approx((0 + 3 + 3) / 3)
