from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gr_runner.config.schema import ObserveSettings
from gr_runner.observer.views import kept_count, percent, views_of
from gr_runner.types import Trajectory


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
