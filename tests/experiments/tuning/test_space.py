"""The searched values, and Optuna's decisions about them."""

import numpy as np
import optuna
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given, settings
from hypothesis import strategies as st
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from support import TESTS

from gr_runner.config.composing.composer import Composer
from gr_runner.errors import UserError
from gr_runner.experiments.tuning.objective import Objective
from gr_runner.experiments.tuning.space import SearchSpace
from gr_runner.experiments.tuning.study import should_prune, suggest
from gr_runner.experiments.tuning.trial import Trial, read_trials

COMPOSER = Composer()
KEY = "algorithm.params.x"
HIGHEST = Objective("rollout/mean_return", maximizes=True, has_goals=False, may_prune=True)


def space(*overrides):
    return SearchSpace.read(COMPOSER, overrides)


@pytest.mark.parametrize(
    ("typed", "distribution"),
    [
        ("interval(0,1)", FloatDistribution(0, 1)),
        ("tag(log, interval(1e-4, 1e-2))", FloatDistribution(1e-4, 1e-2, log=True)),
        ("int(interval(2,9))", IntDistribution(2, 9)),
        ("tag(log,int(interval(2,64)))", IntDistribution(2, 64, log=True)),
        ("int(tag(log,interval(2,64)))", IntDistribution(2, 64, log=True)),
        ("range(0,10,3)", IntDistribution(0, 9, step=3)),
        ("range(9,3,-2)", IntDistribution(5, 9, step=2)),
        ("b,a", CategoricalDistribution(["a", "b"])),
        ("choice([8,8],[64])", CategoricalDistribution(["[64]", "[8,8]"])),
        ("null,0.5", CategoricalDistribution(["0.5", "null"])),
    ],
)
def test_hydras_grammar_gives_the_distribution(typed, distribution):
    found = space("env.goals=[[1,2],[3,4]]", f"{KEY}={typed}", "output_root=a,b")
    assert (found.distributions, found.fixed) == ({KEY: distribution}, ["env.goals=[[1,2],[3,4]]", "output_root=a,b"])


@settings(max_examples=15)
@given(st.floats(-1e6, 1e6), st.floats(1e-6, 1e3), st.integers(0, 1000))
def test_rounded_values_stay_inside_a_narrow_interval_and_differ(low, width, seed):
    found, trials = space(f"{KEY}=interval({low!r},{low + width!r})"), []
    for number in range(4):
        trials.append(Trial(number, suggest(found, [], trials, seed + number)))
    values = {trial.values[KEY] for trial in trials}
    assert len(values) == 4 and low <= min(values) and max(values) <= low + width


def test_no_combination_is_tried_twice():
    found, trials = space(f"{KEY}=range(0.1,0.45,0.1)", "train.n_envs=1,2,3"), [Trial(0, {})]
    while (values := suggest(found, [], trials, seed=0)) is not None:
        trials.append(Trial(len(trials), values, "failed"))
    assert sorted(tuple(trial.values.values()) for trial in trials[1:]) == [
        (x, n) for x in ("0.1", "0.2", "0.30000000000000004", "0.4") for n in "123"
    ]


@settings(max_examples=15)
@given(st.integers(-20, 20), st.integers(2, 12), st.sampled_from([0.1, 0.3, 0.25, -0.1, -0.7]))
def test_a_range_of_real_numbers_gives_the_values_that_a_sweep_has(tenths, steps, step):
    override = f"{KEY}=range({tenths / 10},{round(tenths / 10 + steps * step, 2)},{step})"
    found, trials = space(override), []
    while (values := suggest(found, [], trials, seed=0)) is not None:
        trials.append(Trial(len(trials), values, "failed"))
    swept = OverridesParser.create().parse_overrides([override])[0].sweep_iterator()
    assert sorted(float(trial.values[KEY]) for trial in trials) == sorted(swept)


def test_after_many_trials_the_sampler_draws_what_an_unbroken_optuna_study_would():
    found, rng = space(f"{KEY}=interval(0,10)"), np.random.default_rng(0)
    trials = [Trial(n, {KEY: x}, "finished", -abs(x - 2)) for n, x in enumerate(rng.uniform(0, 10, 60).tolist())]
    for seed in range(5):
        study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
        for trial in trials:
            study.add_trial(
                optuna.create_trial(value=trial.value, params=trial.values, distributions=found.distributions)
            )
        expected = found.rounded(study.ask(found.distributions).params)
        assert suggest(found, HIGHEST.ranked(trials), [], seed) == expected


def test_the_sampler_closes_in_on_the_best_and_leaves_what_fails():
    found, trials = space(f"{KEY}=interval(0,10)"), []
    for number in range(40):
        values = suggest(found, HIGHEST.ranked(trials), [t for t in trials if t.state == "failed"], number)
        x = values[KEY]
        trials.append(Trial(number, values, "failed") if x > 5 else Trial(number, values, "finished", -abs(x - 2)))
    assert HIGHEST.ranked(trials)[0].values[KEY] == pytest.approx(2, abs=0.1)
    assert sum(trial.state == "failed" for trial in trials[20:]) < 5  # At random, 10 would.


def test_a_trial_below_the_median_is_pruned_once_enough_is_known():
    finished = [Trial(n, {}, "finished", 0, stages=[n] * 10) for n in range(1, 5)]
    assert should_prune([2.4] * 3, finished)
    assert not should_prune([2.6, 0, 0], finished)
    assert not should_prune([0] * 2, finished)
    assert not should_prune([0] * 9, finished[:3])


def test_curves_are_compared_at_tenths_of_the_training():
    curve = [(step, {"eval/mean_return": float(step)}) for step in (0, 8, 25, 40)]
    assert HIGHEST.stages(curve, 100) == [25, 25, 40, 40]
    assert HIGHEST.stages(curve, 100, has_ended=True) == [25, 25, *[40] * 8]


def test_ties_go_to_the_sooner_learner_and_then_to_the_earlier_trial():
    results = [(500, [300]), (500, [400]), (499, [499]), (500, [400])]
    trials = [Trial(number, {}, "finished", *result) for number, result in enumerate(results)]
    assert [trial.number for trial in HIGHEST.ranked([*trials, Trial(4, {}, "pruned")])] == [1, 3, 0, 2]
    lowest = Objective("steps_to_goal", maximizes=False, has_goals=True, may_prune=True)
    assert [trial.number for trial in lowest.ranked(trials)] == [2, 1, 3, 0]


def test_format_version_1_opens_whole_and_a_later_one_is_refused(tmp_path):
    defaults, pruned = read_trials(TESTS / "fixtures" / "v2" / "search")
    assert (defaults.label, defaults.state, round(defaults.value, 2)) == ("defaults", "finished", 23.67)
    assert (pruned.label, pruned.state) == ("learning_rate=0.01419 exploration_final_eps=0.8", "pruned")
    (tmp_path / "0").mkdir()
    (tmp_path / "0" / "trial.json").write_text('{"format_version": 2}')
    with pytest.raises(UserError, match="Upgrade"):
        read_trials(tmp_path)
