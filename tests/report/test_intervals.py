import numpy as np
import pytest
from made_up_runs import figure, made_up, reported, rows
from scipy import stats as scipy_stats

PARTIAL, ACCURACY = "recognition/accuracy/partial", "recognition/accuracy/all"


@pytest.fixture
def runs(tmp_path):
    return tmp_path / "runs"


def students(values):
    return (np.mean(values), *scipy_stats.t.interval(0.95, len(values) - 1, np.mean(values), scipy_stats.sem(values)))


def accuracy_in(report, metric=ACCURACY):
    (row,) = rows(report / "results.csv", metric=metric)
    return figure(row, "mean")


def test_a_single_run_has_one_interval_and_it_says_whom_it_holds_for(run, lava, capsys):
    result = run(f"data.path={lava.directory}", "recognizer=nearest_goal", "observe.sensor_noise=0.7")
    own = [result.metrics[f"recognition/accuracy{end}/partial"] for end in ("", "_low", "_high")]
    shown = "{:.2f} [{:.2f}, {:.2f}]".format(*own)
    assert f"{shown}. The 95% interval is over episodes, and holds for this actor alone." in capsys.readouterr().out
    report = reported(result.directory)
    assert accuracy_in(report, PARTIAL) == pytest.approx(own) and shown in capsys.readouterr().out
    for row in rows(report / "recognition.csv", mode="prefix"):
        place = f"prefix/{row['fraction'] * 100:.0f}"
        assert row["accuracy_low"] == pytest.approx(result.metrics[f"recognition/accuracy_low/{place}"])


def test_one_accuracy_has_one_interval_in_every_file(runs, capsys):
    for seed in range(3):
        made_up(runs, 0.79, {"seed": seed})
    report, unseen = reported(runs), 0.5 * (1 - 0.05 ** (1 / 3))
    assert accuracy_in(report) == pytest.approx((0.79, 0.79 - unseen, 1))
    assert figure(rows(report / "recognition.csv", mode="all")[0], "accuracy") == accuracy_in(report)
    for name in ("results.tex", "recognition.tex", "interquartile_means.tex"):
        assert "0.79 {[}0.47, 1.00{]}" in (report / name).read_text()
    assert "0.79 [0.47, 1.00]" in capsys.readouterr().out


def test_runs_that_share_an_actor_count_as_one(runs):
    for actor, accuracy in enumerate([0.45, 0.49, 0.56]):
        for episodes in range(4):
            made_up(runs, accuracy, {"train.seed": actor, "seed": 10 * actor + episodes})
    assert accuracy_in(reported(runs)) == pytest.approx(students([0.45, 0.49, 0.56]))


def test_a_planners_seeds_are_independent_whatever_train_seed_is(runs):
    accuracies = [0.45, 0.49, 0.56, 0.5]
    for seed, accuracy in enumerate(accuracies):
        made_up(runs, accuracy, {"actor.name": "planner", "train.seed": 0, "seed": seed})
    assert accuracy_in(reported(runs)) == pytest.approx(students(accuracies))


def test_an_actor_that_plays_two_tasks_is_one_sample_of_the_pool(runs):
    for seed, accuracy in enumerate([0.45, 0.49, 0.56]):
        for task, shift in (("L1", 0.2), ("L5", -0.2)):
            made_up(runs, accuracy + shift, {"seed": seed, "env.task": task})
    assert accuracy_in(reported(runs, "--pool", "env.task")) == pytest.approx(students([0.45, 0.49, 0.56]))


def test_recognizer_seeds_are_replicates_that_widen_the_interval_only_if_they_matter(runs):
    actors = [0.45, 0.49, 0.56]
    for name, effects in (("steady", [0, 0, 0]), ("moody", [-0.07, 0.03, 0.04])):
        for seed, accuracy in enumerate(actors):
            for number, effect in enumerate(effects):
                made_up(
                    runs, accuracy + effect, {"seed": seed, "recognizer.name": name, "recognizer.seed": 50 + number}
                )
    moody, steady = rows(reported(runs) / "results.csv", metric=ACCURACY)
    assert figure(steady, "mean") == pytest.approx(students(actors))
    variances = scipy_stats.sem(actors) ** 2, scipy_stats.sem([-0.07, 0.03, 0.04]) ** 2
    freedom = 2 * sum(variances) ** 2 / np.square(variances).sum()
    assert moody["mean_high"] == pytest.approx(0.5 + scipy_stats.t.ppf(0.975, freedom) * sum(variances) ** 0.5)


def test_three_runs_against_three_are_three_pairs(runs):
    for warmup, returns in ((0, [5, 7, 12]), (4, [1, 2, 4])):
        for number, value in enumerate(returns):
            typed = {"noise.warmup_steps": warmup, "recognizer.seed": number}
            made_up(runs, 0.5 + value / 100, typed, metrics={"rollout/mean_return": value})
    assert [row["n"] for row in rows(reported(runs) / "differences.csv")] == [3, 3, 3]


def test_differences_are_paired_by_seed_for_each_fraction(runs):
    for seed, (level, gap) in enumerate([(0.2, 0.1), (0.5, 0.12), (0.7, 0.17)]):
        made_up(runs, level, {"seed": seed, "recognizer.name": "b"})
        for number in (50, 51):  # The other recognizer has no seed to vary.
            made_up(runs, (level + gap, level - gap), {"seed": seed, "recognizer.name": "a", "recognizer.seed": number})
    made_up(runs, 0.0, {"seed": 3, "recognizer.name": "b"})
    early, late, partial, overall = rows(reported(runs) / "differences_by_fraction.csv")
    assert figure(early, "difference") == pytest.approx(students([0.1, 0.12, 0.17])) and early["n"] == 3
    assert (late["fraction"], late["difference"], overall["difference"]) == pytest.approx((1, -0.13, 0))
    assert figure(partial, "difference") == figure(early, "difference")


@pytest.mark.parametrize(
    ("actor", "goals", "trials"),
    [("planner", ["a b"] * 3, 60), ("planner", ["a b", "a c", "d e"], 6), ("agent", ["a b"] * 3, 3)],
)
def test_constant_success_is_bounded_by_the_episodes_goals_or_agents_that_were_seen(runs, actor, goals, trials):
    for seed, names in enumerate(goals):
        metrics = {f"goal/{name}/episodes": 10 for name in names.split()}
        metrics |= {"rollout/success_rate": 1.0, "rollout/episodes": 20}
        made_up(runs, 0.5, {"actor.name": actor, "seed": seed}, metrics=metrics)
    exact = scipy_stats.binomtest(trials, trials, alternative="greater").proportion_ci()
    assert accuracy_in(reported(runs), "rollout/success_rate") == pytest.approx((1, *exact))


@pytest.mark.parametrize(("count", "middle"), [(7, 6.2), (8, 7.25)])
def test_the_interquartile_mean_has_tukey_and_mclaughlins_interval(runs, count, middle):
    returns = [1, 2, 4, 5, 9, 11, 12, 100][:count]
    for seed, value in enumerate(returns):
        made_up(runs, 0.5, {"seed": seed}, metrics={"rollout/mean_return": value})
    (row,) = rows(reported(runs) / "results.csv", metric="rollout/mean_return")
    assert figure(row, "iqm") == pytest.approx((middle, *scipy_stats.mstats.trimmed_mean_ci(returns, (0.25, 0.25))))


def test_a_calibration_error_is_that_of_the_pooled_queries(runs):
    """At 70% confidence, 6, 8 and 14 right of 10, 10 and 20 is exact. The runs' own errors average 0.067."""
    for seed, (accuracy, episodes) in enumerate([(0.6, 10), (0.8, 10), (0.7, 20)]):
        made_up(runs, accuracy, {"seed": seed}, episodes=episodes)
    made_up(runs, 0.5, {"seed": 3}, episodes=10, confidence=0.95)
    (row,) = rows(reported(runs) / "recognition_details.csv", metric="recognition/calibration_error")
    assert row["mean"] == pytest.approx(0.45 * 10 / 50) and row["mean_low"] == 0 and row["mean_high"] > 0.2


def test_a_recognizers_time_is_the_same_whichever_job_trained_its_agent(runs):
    """The first two are as the first release wrote them, with any training in every figure."""
    for seed, (source, learning, phases) in enumerate(
        [("trained", 61, {}), ("cache", 1, {}), ("trained", 1, {"figures": 0})]
    ):
        metrics = {"recognition/seconds/learn_domain": learning, "recognition/seconds/query": 1}
        facts = {"recognizer_models": [{"source": source}], "seconds": {"recognition": learning + 1, **phases}}
        made_up(runs, 0.5, {"seed": seed}, metrics=metrics, **facts)
    times = {row["metric"]: (row["mean"], row["n"]) for row in rows(reported(runs) / "recognition_details.csv")}
    assert (times["seconds/recognition"], times["recognition/seconds/learn_domain"]) == ((2, 2), (1, 2))
