"""`pytest -s` prints the coverage and the widths that docs/reports.md gives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as scipy_stats

from gr_runner.tools import stats

TRIALS = 4000
ACCURACIES = {
    "normal": lambda rng, shape: rng.normal(0.7, 0.08, shape),
    "tight": lambda rng, shape: rng.normal(0.8, 0.02, shape),
    "skewed": lambda rng, shape: rng.beta(8, 1, shape),
    "half at 1, half at 0.5": lambda rng, shape: rng.choice([0.5, 1], shape),
    "a fifth at 0.5": lambda rng, shape: rng.choice([0.5, 1], shape, p=[0.2, 0.8]),
    "most at 1": lambda rng, shape: np.where(rng.random(shape) < 0.6, 1, rng.beta(5, 2, shape)),
    "half at 0.5": lambda rng, shape: np.where(rng.random(shape) < 0.5, 0.5, rng.uniform(0.5, 0.9, shape)),
    # Twenty episodes to each of three goals, which are nearly all right or nearly all wrong.
    "by goal": lambda rng, shape: rng.binomial(20, rng.beta(0.25, 0.1, (3, *shape))).sum(axis=0) / 60,
}


def sample(values, units=None, weight=1.0, outlier_distance=0.5):
    values = np.reshape(values, (len(values), -1))
    return stats.Sample(
        values, units or range(len(values)), np.full(len(values), weight / len(values)), outlier_distance
    )


def interval_of(samples, bounds=stats.SHARE):
    return stats.interval(sum(each.weights @ each.values for each in samples), samples, bounds)


def coverage(label, ends, truth):
    low, high = ends
    covered = np.mean((low <= truth) & (truth <= high))
    print(f"{label}: covers {covered:.1%}, median width {np.median(high - low):.2f}")
    return covered


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("kind", ACCURACIES)
def test_means_differences_and_pooled_strata_are_covered(kind, seeds):
    rng, draw, label = np.random.default_rng(seeds), ACCURACIES[kind], f"{kind}, {seeds} seeds"
    truth = draw(rng, (200_000,)).mean()
    first, second, third = draw(rng, (3, seeds, TRIALS))
    assert coverage(f"mean, {label}", interval_of([sample(first)]), truth) >= 0.93

    # The rival does better with some of the actors that suit the first.
    rival = rng.binomial(60, 0.3 + 0.2 * first.clip(0, 1) + 0.2 * second.clip(0, 1)) / 60
    gap = interval_of([sample(first), sample(rival, weight=-1)], (-1, 1))
    assert coverage(f"difference, {label}", gap, truth - 0.3 - 0.4 * truth) >= 0.93

    # Two tasks that share their actors, and another environment.
    elsewhere = [("elsewhere", seed) for seed in range(seeds)]
    strata = [sample(first, weight=1 / 3), sample(rival, weight=1 / 3), sample(third, elsewhere, 1 / 3)]
    assert coverage(f"pooled, {label}", interval_of(strata), (2.4 * truth + 0.3) / 3) >= 0.93


@pytest.mark.parametrize("seeds", [3, 4, 5, 8, 10])
@pytest.mark.parametrize("kind", ACCURACIES)
def test_interquartile_means_are_covered(kind, seeds):
    """Tukey and McLaughlin's interval is an approximation, and at its worst where exactly half is cut off."""
    rng, draw = np.random.default_rng(seeds), ACCURACIES[kind]
    truth = scipy_stats.trim_mean(draw(rng, (200_000,)), 0.25)
    _, *ends = stats.interquartile_mean(draw(rng, (seeds, TRIALS)), lambda rows: [sample(rows)], stats.SHARE)
    assert coverage(f"interquartile mean, {kind}, {seeds} seeds", ends, truth) >= (0.93 if seeds % 4 else 0.9)


@given(st.lists(st.integers(-100, 100), min_size=4, max_size=30))
def test_an_interquartile_mean_of_independent_runs_is_scipys(values):
    found = stats.interquartile_mean(np.array(values, float)[:, None], lambda rows: [sample(rows, outlier_distance=0)])
    expected = scipy_stats.trim_mean(values, 0.25), *scipy_stats.mstats.trimmed_mean_ci(values, (0.25, 0.25))
    assert np.ravel(found) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("episodes", [6, 20, 200])
def test_the_success_of_one_actor_over_seeds_is_covered(episodes, seeds):
    rng = np.random.default_rng(0)
    for truth in (0.5, 0.8, 0.9, 0.95, 0.98, 0.995):
        rates = rng.binomial(episodes, truth, (seeds, TRIALS)) / episodes
        ends = interval_of([sample(rates, outlier_distance=1)._replace(trials=episodes)])
        assert coverage(f"success of {truth}, {seeds} seeds of {episodes} episodes", ends, truth) >= 0.93


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_a_rare_bad_actor_among_close_but_unequal_ones_is_the_known_limit(seeds):
    """Seeds that all miss it look like tight normal data. The interval still does no worse than Student's."""
    rng = np.random.default_rng(0)
    values = rng.binomial(100, rng.choice([0.5, 0.95], (seeds, TRIALS), p=[0.2, 0.8])) / 100
    students = stats.interval(values.mean(axis=0), [sample(values, outlier_distance=0)])
    ours = coverage(f"rare bad actor, {seeds} seeds", interval_of([sample(values)]), 0.86)
    assert ours >= max(0.75, coverage("Student's", students, 0.86))


@pytest.mark.parametrize(("actors", "recognizers"), [(3, 3), (5, 2), (5, 3), (10, 2)])
@pytest.mark.parametrize("spread", [0, 0.05, 0.1])
def test_actors_crossed_with_recognizer_seeds_are_covered(actors, recognizers, spread):
    rng = np.random.default_rng(0)
    effects = [(0.1, (actors, 1)), (spread, (1, recognizers)), (0.05, (actors, recognizers))]
    values = sum(rng.normal(0, size, (*shape, TRIALS)) for size, shape in effects).reshape(-1, TRIALS)
    cells = [(("actor", a), ("recognizer", r)) for a in range(actors) for r in range(recognizers)]
    ends = stats.interval(values.mean(axis=0), [sample(values, units) for units in zip(*cells, strict=True)])
    assert coverage(f"crossed, {actors} by {recognizers}, recognizer seeds spread by {spread}", ends, 0) >= 0.93


@pytest.mark.parametrize("centre", [1.0, 3.0])
@pytest.mark.parametrize("spread", [0.1, 0.5])
def test_skewed_accuracies_with_two_recognizer_seeds_are_covered(centre, spread):
    rng = np.random.default_rng(0)
    effects = [(0.6, (5, 1)), (spread, (1, 2)), (0.3, (5, 2))]
    logits = centre + sum(rng.normal(0, size, (*shape, TRIALS)) for size, shape in effects)
    values = 1 / (1 + np.exp(-logits.reshape(-1, TRIALS)))
    cells = [(("actor", a), ("recognizer", r)) for a in range(5) for r in range(2)]
    samples = [sample(values, units) for units in zip(*cells, strict=True)]
    ends = stats.interval(values.mean(axis=0), samples, stats.SHARE)
    assert coverage(f"crossed and skewed, about {values.mean():.2f}", ends, values.mean()) >= 0.93


def test_two_nearly_perfect_values_do_not_reach_down_to_nothing():
    values = np.array([[0.998], [1.0]])
    (low,), _ = stats.interval(values.mean(axis=0), [sample(values, range(2))], stats.SHARE)
    assert 0.9 < low < 0.99


@pytest.mark.parametrize("episodes", [5, 30, 200])
@pytest.mark.parametrize("truth", [0.1, 0.5, 0.9, 0.98])
def test_the_accuracy_of_one_run_is_covered(episodes, truth):
    credit = (np.random.default_rng(0).random((episodes, TRIALS)) < truth).astype(float)
    ends = interval_of([stats.episode_sample(credit, range(episodes))])
    assert coverage(f"{episodes} episodes at {truth}", ends, truth) >= 0.93


def test_uneven_subjects_are_covered():
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(10), rng.integers(2, 20, 10))
    credit = (rng.random((len(subjects), TRIALS)) < rng.beta(2, 1, (10, TRIALS))[subjects]).astype(float)
    assert coverage("subjects", interval_of([stats.episode_sample(credit, subjects.tolist())]), 2 / 3) >= 0.93
    assert stats.cluster_numbers(["b", None, "b", None, "a"]).tolist() == [0, 1, 0, 2, 3]


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_normal_data_cost_little_more_than_students_interval(seeds):
    values = ACCURACIES["normal"](np.random.default_rng(0), (seeds, TRIALS))
    low, high = interval_of([sample(values)])
    students = scipy_stats.t.interval(0.95, seeds - 1, scale=scipy_stats.sem(values))
    assert np.mean(high - low) < 1.1 * np.mean(students[1] - students[0])


def test_it_is_students_interval_where_values_have_no_bounds_and_no_ties():
    one, other = np.random.default_rng(0).normal(size=(2, 7))
    paired = interval_of([sample(one), sample(other, weight=-1)], stats.UNBOUNDED)
    assert np.ravel(paired) == pytest.approx(tuple(scipy_stats.ttest_rel(one, other).confidence_interval()))
    apart = interval_of([sample(one), sample(other, "abcdefg", weight=-1)], stats.UNBOUNDED)
    welch = scipy_stats.ttest_ind(one, other, equal_var=False).confidence_interval()
    assert np.ravel(apart) == pytest.approx(tuple(welch))


def test_episodes_that_are_all_right_get_the_exact_binomial_bound():
    exact = scipy_stats.binomtest(20, 20, alternative="greater").proportion_ci()
    assert np.ravel(interval_of([stats.episode_sample(np.ones((20, 1)), range(20))])) == pytest.approx(tuple(exact))


def test_repeating_a_unit_is_no_new_evidence_and_one_unit_gives_no_interval():
    values = [0.2, 0.5, 0.6]
    assert np.ravel(interval_of([sample(values * 4, "abc" * 4)])) == pytest.approx(
        np.ravel(interval_of([sample(values)]))
    )
    assert np.isnan(interval_of([sample(values, "aaa")])).all()


@given(st.lists(st.integers(0, 20), min_size=2, max_size=12))
def test_an_accuracys_interval_holds_it_has_a_width_and_stays_in_bounds(counts):
    values = np.array(counts) / 20
    (low,), (high,) = stats.interval(values.mean(keepdims=True), [sample(values)], stats.SHARE)
    assert 0 <= low <= values.mean() <= high <= 1 and high - low > 0.02
