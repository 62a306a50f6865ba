from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gr_runner import UserError
from gr_runner.config.fractions import kept_count, percent, read_fraction
from gr_runner.config.observing import ObserveSettings
from gr_runner.data.observer.observer import Observer
from gr_runner.data.observer.sensors import FalseReadings
from gr_runner.types import Trajectory


def trajectory(length, number=0):
    actions = np.zeros((length, 1))
    return Trajectory(
        np.zeros((length + 1, 1)), actions, actions, np.zeros(length), True, False, True, (1, 2), 0, number
    )


def observing(fractions=(1,), modes=("prefix", "subset", "window"), seed=0, **settings):
    values = {"fractions": list(fractions), "modes": list(modes), "channels": ["states", "actions"], "sensor_noise": 0}
    return Observer(ObserveSettings(**{**values, **settings}), seed, ["desired_goal"])


@given(st.integers(1, 1000), st.integers(1, 5000))
def test_a_fraction_counts_as_the_decimal_that_was_typed(thousandths, length):
    assert kept_count(thousandths / 1000, length) == max(1, int(Fraction(thousandths, 1000) * length))


@given(st.integers(1, 60), st.integers(1, 60), st.integers(1, 300))
def test_each_rounding_picks_its_own_whole_number(above, below, length):
    above, below = sorted((above, below))
    steps, counts = Fraction(above * length, below), range(1, length + 1)
    expected = {
        "down": max((count for count in counts if count <= steps), default=1),
        "nearest": min(counts, key=lambda count: (abs(count - steps), count % 2)),
        "up": min(count for count in counts if count >= steps),
        "above": min((count for count in counts if count > steps), default=length),
    }
    for rounding, count in expected.items():
        views = observing([above / below], rounding=rounding).selections(trajectory(length))
        assert {len(view.steps) for view in views} == {count}


def test_the_contracts_own_example():
    assert (kept_count(0.29, 100), percent(0.29), percent(1.0), percent(0.125)) == (29, "29", "100", "12.5")


@given(st.integers(1, 200), st.integers(1, 100), st.integers(0, 2**31))
def test_views_keep_the_right_steps_in_order(length, hundredths, seed):
    for mode, fraction, steps in observing([hundredths / 100], seed=seed).selections(trajectory(length)):
        assert len(steps) == kept_count(fraction, length) and steps[0] >= 0 and steps[-1] < length
        assert (np.diff(steps) > 0).all() if mode == "subset" else (np.diff(steps) == 1).all()
        assert mode != "prefix" or steps[0] == 0


def test_subsets_and_windows_are_uniform():
    views = [observing([0.3]).selections(trajectory(10, number)) for number in range(2000)]
    assert stats.chisquare(np.bincount(np.concatenate([view[1][2] for view in views]), minlength=10)).pvalue > 0.01
    assert stats.chisquare(np.bincount([view[2][2][0] for view in views], minlength=8)).pvalue > 0.01


@given(st.integers(1, 60), st.integers(1, 60), st.integers(1, 5000))
def test_a_ratio_counts_exactly(above, below, length):
    above, below = sorted((above, below))
    assert kept_count(read_fraction(f"{above}/{below}"), length) == max(1, above * length // below)
    assert percent(read_fraction("1/7")) == "14.29"


def walk(goal, length=4000):
    """From the origin toward `goal`, with the position twice over, as goal environments have it."""
    line = np.linspace((0, 0), goal, length + 1)
    states = {"observation": np.hstack([line, 0 * line]), "achieved_goal": line, "desired_goal": 0 * line + goal}
    return Trajectory(states, actions=np.arange(length) % 3, goal=goal, times=np.arange(length + 1) / 10)


def test_outliers_replace_their_share_of_steps_and_say_nothing_of_the_goal():
    episodes = [walk((1, 5)), walk((-3, -2))]
    seen = [observing(outliers=0.3).full_view(episode, FalseReadings(episodes)) for episode in episodes]
    false_readings = []
    for view, episode in zip(seen, episodes, strict=True):
        is_false = (view.states["achieved_goal"] != episode.states["achieved_goal"][:-1]).any(axis=1)
        assert is_false.mean() == pytest.approx(0.3, abs=0.025)
        assert np.array_equal(view.states["achieved_goal"], view.states["observation"][:, :2])
        assert np.array_equal(view.actions[~is_false], episode.actions[~is_false])
        assert np.mean(view.actions[is_false] != episode.actions[is_false]) == pytest.approx(2 / 3, abs=0.05)
        false_readings.append(view.states["achieved_goal"][is_false, 1])
    assert all(stats.kstest(readings, stats.uniform(-2, 7).cdf).pvalue > 0.01 for readings in false_readings)


def test_more_outliers_keep_the_earlier_ones_and_leave_the_sensor_noise_alone():
    episode = walk((1, 5), 300)
    none, few, many = (
        observing(outliers=share, sensor_noise=0.1).full_view(episode, FalseReadings([episode])).states["achieved_goal"]
        for share in (0, 0.1, 0.5)
    )
    is_false = (few != none).any(axis=1)
    assert 10 < is_false.sum() < 50 and np.array_equal(many[is_false], few[is_false])


def test_without_step_numbers_nothing_tells_when_a_step_was_taken():
    episode, steps = walk((1, 5), 20), np.array([3, 7, 19])
    numbered, bare = (
        observer.cut(observer.full_view(episode, FalseReadings([])), steps)
        for observer in (observing(), observing(step_numbers=False))
    )
    assert (numbered.steps.tolist(), numbered.times.tolist()) == ([3, 7, 19], [0.3, 0.7, 1.9])
    assert (bare.steps.tolist(), bare.times) == ([0, 1, 2], None)
    assert np.array_equal(bare.states["observation"], numbered.states["observation"])


@pytest.mark.parametrize("steps", [[], [2, 1], [1, 1], [-1], [10], [0.5], [[1]]])
def test_a_mode_that_selects_no_steps_in_order_is_refused(steps):
    own = {"odd": {"_target_": "plugins.FixedSteps", "steps": steps}}
    with pytest.raises(UserError, match="whole numbers from 0 to 9, in rising order"):
        observing(modes=["odd"], own_modes=own).selections(trajectory(10))
