import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gr_runner.actors.noise import Epsilon, Gaussian, RandomOptimalism

BOX = spaces.Box(np.array([-0.5, 0], np.float32), np.array([0.5, 4], np.float32))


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


def test_the_second_best_of_several_choices_differs_where_the_call_was_closest():
    space = spaces.MultiDiscrete([3, 1, 2], start=[-1, 4, 0])
    perturb = RandomOptimalism(warmup_steps=0, jitter=1).start(space, np.random.default_rng(0))
    assert perturb(0, np.array([0, 4, 0]), np.array([0.0, 5, 4.5, 9, 3, 1])).tolist() == [1, 4, 0]
    assert perturb(0, np.array([0, 4, 0]), np.array([0.0, 5, 2.5, 9, 3, 1])).tolist() == [0, 4, 1]


@pytest.mark.parametrize(
    ("space", "count"),
    [
        (spaces.Discrete(3, start=-1), 3),
        (spaces.MultiDiscrete([[2], [3]], start=[[5], [-1]]), 6),
        (spaces.MultiBinary([2, 1]), 4),
        (spaces.Box(-1, 1, (1,), np.int64), 3),
    ],
)
def test_random_actions_cover_a_finite_space_evenly(space, count):
    perturb = Epsilon(epsilon=1).start(space, np.random.default_rng(0))
    drawn = [perturb(0, None, None) for _ in range(600)]
    counts = np.unique(drawn, axis=0, return_counts=True)[1]
    assert all(map(space.contains, drawn)) and len(counts) == count and stats.chisquare(counts).pvalue > 0.01


@pytest.mark.parametrize("shape", [(), (2, 2)])
def test_each_component_of_an_action_of_any_shape_gets_its_own_noise(shape):
    space = spaces.Box(-1, 1, shape)
    for noise in (RandomOptimalism(warmup_steps=0, jitter=0.5), Gaussian(std=0.1), Epsilon(epsilon=1)):
        noisy = noise.start(space, np.random.default_rng(0))(0, np.full(shape, 0.5, np.float32), None)
        assert space.contains(noisy) and len({0.5, *noisy.ravel()}) == noisy.size + 1
