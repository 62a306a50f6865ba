"""Missing, spurious and swapped events."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import refusal

import gr_runner
from gr_runner.config.observing import ObserveSettings
from gr_runner.data.observer.observer import Observer
from gr_runner.data.observer.sensors import FalseReadings

SPURIOUS = -1
shares = st.sampled_from([0, 0.1, 0.5, 1])


def observer_with(seed=0, **noise):
    observe = ObserveSettings(
        fractions=[0.5, 1], modes=["prefix", "subset"], channels="actions", sensor_noise=0, **noise
    )
    return Observer(observe, seed, ())


def counting(length, **fields):
    """An episode whose actions are their own step numbers."""
    return gr_runner.Trajectory(None, actions=np.arange(length), times=np.arange(length), goal=0, **fields)


def seen(episode, **noise):
    """Every spurious event is the action SPURIOUS."""
    false_readings = FalseReadings([gr_runner.Trajectory(None, actions=np.array([SPURIOUS]))])
    return observer_with(**noise).full_view(episode, false_readings)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.integers(1, 30), shares, shares, shares, st.integers(0, 99))
def test_a_noisy_log_is_the_true_one_with_only_those_mistakes(length, missing, spurious, swapped, seed):
    noise = {"missing": missing, "spurious": spurious, "swapped": swapped, "seed": seed}
    view = seen(counting(length), **noise)
    true = view.actions[view.actions != SPURIOUS]
    assert len(set(true)) == len(true) >= 1
    assert missing or len(true) == length
    assert spurious or len(true) == len(view)
    assert np.abs(np.argsort(true) - np.arange(len(true))).max() <= (swapped > 0)
    assert view.steps.tolist() == list(range(len(view))) and (np.diff(view.times) >= 0).all()
    assert observer_with(**noise).selections(counting(length))[1].steps.tolist() == view.steps.tolist()


def test_a_noisy_episode_keeps_its_name_and_its_candidates():
    logged = observer_with(missing=0.5).logged(counting(9, name="a", candidates=[0, 1], rewards=np.ones(9)), None)
    assert len(logged) < 9 and (logged.name, logged.candidates) == ("a", [0, 1])


def test_each_mistake_is_as_frequent_as_its_key_says():
    episode = counting(20_000)
    assert len(seen(episode, missing=0.2)) == pytest.approx(16_000, rel=0.02)
    assert (seen(episode, spurious=0.2).actions == SPURIOUS).sum() == pytest.approx(4_000, rel=0.05)
    # An event that was just swapped with the one before it is not swapped again.
    assert (np.diff(seen(episode, swapped=0.2).actions) < 0).sum() == pytest.approx(20_000 * 0.2 / 1.2, rel=0.05)
    assert set(seen(episode, missing=0.4).actions) < set(seen(episode, missing=0.2).actions)


def test_the_answer_to_a_noisy_view_is_the_goal_held_at_its_last_event(tmp_path):
    episode = counting(40, step_goals=[1] * 20 + [0] * 21)
    data = gr_runner.write_dataset(tmp_path / "log", [episode] * 20).observed(missing=0.6)
    queries = data.queries()
    assert all(query.goal == int(query.observation.actions[-1] < 20) for query in queries)
    assert {query.goal for query in queries} == {0, 1}


def test_event_noise_is_refused_where_states_are_seen():
    assert "observe.channels=[actions]" in refusal("observe.missing=0.1")
    assert "observe.channels=[actions]" in refusal("recognizer=nearest_goal", "assume.swapped=0.1")
