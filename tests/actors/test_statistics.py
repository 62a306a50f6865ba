import numpy as np
import pytest

from gr_runner.actors.statistics import GoalStatistics, summarize
from gr_runner.envs.domain import Domain
from gr_runner.types import Trajectory


def test_path_distance_compares_equal_fractions_of_the_way():
    line = np.stack([np.linspace(0, 1, 5), np.zeros(5)], axis=1)
    slower_and_above = np.stack([np.linspace(0, 1, 9), np.full(9, 3.0)], axis=1)
    assert GoalStatistics(None, paths=[line, line, slower_and_above]).path_distance() == pytest.approx((0 + 3 + 3) / 3)


def _summary(*episodes):
    group = GoalStatistics(None)
    for states in episodes:
        group.add(Trajectory(states), Domain.model_construct())
    return summarize([group])


def test_path_distance_counts_every_coordinate():
    far_end = np.zeros((3, 100))
    far_end[:, -1] = 2
    assert _summary(np.zeros((3, 100)), far_end)["path_distance"] == 2


@pytest.mark.parametrize("states", [np.arange(3), np.zeros((3, 4, 4), np.uint8)])
def test_categories_and_pictures_have_no_path_distance(states):
    assert "path_distance" not in _summary(states, states + 1)
