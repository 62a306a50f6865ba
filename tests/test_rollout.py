from fractions import Fraction

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gr_runner.config.schema import ObserveSettings
from gr_runner.observer.views import kept_count, percent, views_of
from gr_runner.rollout.noise import Epsilon, Gaussian, RandomOptimalism
from gr_runner.rollout.statistics import GoalStatistics
from gr_runner.types import Trajectory

BOX = spaces.Box(np.array([-0.5, 0], np.float32), np.array([0.5, 4], np.float32))


def trajectory(length, number=0):
    actions = np.zeros((length, 1))
    return Trajectory(
        np.zeros((length + 1, 1)), actions, actions, np.zeros(length), True, False, True, (1, 2), 0, number
    )


def observing(fractions, modes=("prefix", "subset", "window")):
    return ObserveSettings(fractions=fractions, modes=list(modes), channels=["states"], sensor_noise=0)


@given(st.integers(1, 1000), st.integers(1, 5000))
def test_a_fraction_counts_as_the_decimal_that_was_typed(thousandths, length):
    assert kept_count(thousandths / 1000, length) == max(1, int(Fraction(thousandths, 1000) * length))


def test_the_contracts_own_example():
    assert (kept_count(0.29, 100), percent(0.29), percent(1.0), percent(0.125)) == (29, "29", "100", "12.5")


@given(st.integers(1, 200), st.integers(1, 100), st.integers(0, 2**31))
def test_views_keep_the_right_steps_in_order(length, hundredths, seed):
    for mode, fraction, steps in views_of(trajectory(length), observing([hundredths / 100]), seed):
        assert len(steps) == kept_count(fraction, length) and steps[0] >= 0 and steps[-1] < length
        assert (np.diff(steps) > 0).all() if mode == "subset" else (np.diff(steps) == 1).all()
        assert mode != "prefix" or steps[0] == 0


def test_subsets_and_windows_are_uniform():
    views = [views_of(trajectory(10, number), observing([0.3]), 0) for number in range(2000)]
    assert stats.chisquare(np.bincount(np.concatenate([view[1][2] for view in views]), minlength=10)).pvalue > 0.01
    assert stats.chisquare(np.bincount([view[2][2][0] for view in views], minlength=8)).pvalue > 0.01


def test_a_trajectory_checks_its_lengths():
    with pytest.raises(ValueError, match=r"T\+1 states"):
        Trajectory(np.zeros((3, 1)), np.zeros(3), np.zeros(3), np.zeros(3), True, False, True, None, 0)


def test_discrete_optimalism_draws_each_warm_up_step_then_slips_to_the_second_best():
    perturb = RandomOptimalism(warmup_steps=4, jitter=0.25).start(spaces.Discrete(4), np.random.default_rng(0))
    scores = np.array([0.1, 0.9, 0.0, 0.5])
    assert stats.chisquare(np.bincount([perturb(step % 4, 1, scores) for step in range(2000)])).pvalue > 0.01
    later = np.array([perturb(4, 1, scores) for _ in range(4000)])
    assert set(later) == {1, 3} and np.mean(later == 3) == pytest.approx(0.25, abs=0.02)


@given(st.integers(0, 2**31))
def test_noisy_actions_stay_in_the_space(seed):
    for noise in (RandomOptimalism(warmup_steps=2, jitter=0.5), Gaussian(std=3), Epsilon(epsilon=0.5)):
        perturb = noise.start(BOX, np.random.default_rng(seed))
        assert all(BOX.contains(perturb(step, BOX.high, None)) for step in range(6))


def test_gaussian_and_epsilon_noise_have_their_stated_size():
    rng, middle = np.random.default_rng(0), np.array([0, 2], np.float32)
    gaussian, epsilon = Gaussian(std=0.1).start(BOX, rng), Epsilon(epsilon=0.2).start(BOX, rng)
    assert np.std([gaussian(0, middle, None) for _ in range(4000)], axis=0) == pytest.approx([0.05, 0.2], rel=0.05)
    assert np.mean([epsilon(0, middle, None) is not middle for _ in range(4000)]) == pytest.approx(0.2, abs=0.02)


def test_path_distance_compares_equal_fractions_of_the_way():
    line = np.stack([np.linspace(0, 1, 5), np.zeros(5)], axis=1)
    slower_and_above = np.stack([np.linspace(0, 1, 9), np.full(9, 3.0)], axis=1)
    assert GoalStatistics(None, paths=[line, line, slower_and_above]).path_distance() == pytest.approx((0 + 3 + 3) / 3)
