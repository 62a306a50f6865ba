import json
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_runs import made_up, reported, rows

from gr_runner.report.analysis.versions import versions_among


@pytest.fixture
def runs(tmp_path):
    return tmp_path / "runs"


def labels(report):
    return [row["group"] for row in rows(report / "results.csv", metric="recognition/accuracy/all")]


@pytest.mark.parametrize("how", ["typed", "inherited"])
def test_groups_that_differ_in_two_keys_name_both_and_are_not_subtracted(runs, how):
    for jitter, steps in ((0, 4000), (0.1, 40000)):
        typed, training = {"noise.jitter": jitter}, {"train.timesteps": steps}
        made_up(runs, 0.5, *((typed | training,) if how == "typed" else (typed, training)))
    report = reported(runs)
    assert labels(report) == ["noise.jitter=0 train.timesteps=4000", "noise.jitter=0.1 train.timesteps=40000"]
    assert not (report / "differences.csv").exists()


@pytest.mark.parametrize("where", ["recipe", "pair", "short.yaml", "short.yml"])
def test_a_key_is_named_unless_a_recipe_set_it(runs, where):
    made_up(runs, 0.5, {"algorithm.name": "sac"})
    pair = {"pair": "short", "pairs": {"short": ["train.timesteps=4000"]}} if where == "pair" else {}
    folder = made_up(runs, 0.6, {"algorithm.name": "td3"}, {"train.timesteps": 4000, **pair})
    if where.startswith("short"):
        (folder / "own_files/experiment").mkdir(parents=True)
        (folder / "own_files/experiment" / where).write_text("train:\n\ttimesteps: 4000")
        record = json.loads((folder / "record.json").read_text())
        (folder / "record.json").write_text(json.dumps({**record, "overrides": ["algorithm=td3", "experiment=short"]}))
    report = reported(runs)
    assert labels(report)[1] == "algorithm=td3" + " train.timesteps=4000" * (where != "recipe")
    assert (report / "differences.csv").exists() == (where == "recipe")


def test_a_key_that_one_recognizer_lacks_is_no_second_difference(runs):
    made_up(runs, 0.5, {"recognizer.name": "nearest_goal"})
    for beta in (1, 2):
        made_up(runs, 0.6, {"recognizer.name": "cost_difference", "recognizer.beta": beta})
    assert len(rows(reported(runs) / "recognizer_differences.csv")) == 3


def test_a_tuned_method_keeps_its_name_beside_one_that_has_the_same_key(runs):
    made_up(runs, 0.5, {"recognizer.name": "cost_difference"}, {"recognizer.beta": 1})
    made_up(runs, 0.6, {"recognizer.name": "mine", "recognizer.beta": 2.5})
    assert labels(reported(runs)) == ["recognizer=cost_difference", "recognizer=mine"]


def test_pooling_a_key_pools_what_goes_with_it(runs):
    for env, algorithm, accuracy in (("maze", "td3", 0.4), ("grid", "dqn", 0.8)):
        made_up(runs, accuracy, {"env.name": env, "algorithm.name": algorithm})
    (row,) = rows(reported(runs, "--pool", "env") / "results.csv", metric="recognition/accuracy/all")
    assert (row["group"], row["mean"]) == ("all runs", pytest.approx(0.6))


def test_comparisons_do_not_stop_at_300(runs):
    for number in range(26):
        made_up(runs, number / 100, {"recognizer.name": f"r{number}"})
    assert len(rows(reported(runs) / "recognizer_differences.csv")) == 26 * 25 / 2


def edit_record(folder, **changes):
    record = json.loads((folder / "record.json").read_text())
    (folder / "record.json").write_text(json.dumps(record | changes))


def test_two_lists_of_goals_under_one_task_are_two_groups_and_an_unused_task_is_no_difference(runs):
    for seed, used, unused in ((0, [[1, 3]], [[1, 1]]), (1, [[1, 3]], [[2, 2]]), (2, [[6, 5]], [[1, 1]])):
        made_up(runs, 0.5, {"seed": seed}, {"env.tasks": {"L1": used, "L2": unused}})
    assert labels(reported(runs)) == ["env.task=L1 (version 1)", "env.task=L1 (version 2)"]


def test_a_run_with_other_results_is_no_repeat(runs):
    for accuracy in (0.07, 0.73, 0.73):
        made_up(runs, accuracy)
    report = reported(runs)
    assert labels(report) == ["results=version 1", "results=version 2"]
    assert [row["status"] for row in rows(report / "problems.csv")] == ["repeat"]


def test_a_replaced_model_is_a_new_version_and_a_moved_one_is_not(runs):
    for seed, (path, key) in enumerate([("/a/m.zip", "one"), ("/b/m.zip", "one"), ("/a/m.zip", "other")]):
        models = [{"key": key, "path": path, "timesteps": 1, "source": "loaded", "goal": None}]
        made_up(runs, 0.5, {"seed": seed, "model.path": path}, models=models)
    assert labels(reported(runs)) == ["model.path=/a/m.zip (version 1)", "model.path=/a/m.zip (version 2)"]


@pytest.mark.parametrize("pool", [(), ("--pool", "env")])
def test_the_modules_that_release_0_2_saved_tell_its_versions_apart(runs, pool):
    for seed, helper in enumerate(["old", "old", "new"]):
        folder = made_up(runs, 0.5, {"seed": seed}, {"recognizer.name": "mine", "recognizer._target_": "mine.Mine"})
        edit_record(folder, own_files={"mine.py": "same", "helper.py": helper, "recognizer/mine.yaml": str(seed)})
    assert labels(reported(runs, *pool)) == ["recognizer=mine (version 1)", "recognizer=mine (version 2)"]


@pytest.mark.parametrize(
    ("later", "flags", "expected"),
    [
        ((0.5, {"seed": 1}), (), ["software=gr-runner 0.1.0", "software=gr-runner 0.3.0"]),
        ((0.6, {}), (), ["software=gr-runner 0.1.0", "software=gr-runner 0.3.0"]),
        ((0.5, {}), (), ["all runs"]),
        ((0.5, {"seed": 1}), ("--pool", "software"), ["all runs"]),
        ((0.6, {"recognizer.name": "bayes"}), (), ["recognizer=bayes", "recognizer=graql"]),
    ],
)
def test_no_mean_mixes_two_releases(runs, later, flags, expected):
    made_up(runs, 0.5)
    made_up(runs, *later, made_by={"given": {"software": {"gr-runner": "0.3.0"}}, "opened": {}})
    assert labels(reported(runs, *flags)) == expected


def test_every_row_names_its_value_also_among_many_keys(runs):
    for outliers in (0.1, 0.2):
        made_up(runs, 0.5, {"observe.outliers": outliers, "rollout.episodes": 7, "noise.epsilon": 0.05})
    for epsilon in (0.05, 0.2):
        made_up(runs, 0.6, {"noise.epsilon": epsilon, "recognizer.name": "bayes"})
    table = (reported(runs) / "results.tex").read_text().partition("\\midrule")[2].partition("\\bottomrule")[0]
    assert (table.count("epsilon=0.05"), table.count("epsilon=0.2")) == (3, 1)


@given(st.lists(st.dictionaries(st.sampled_from("abc"), st.sampled_from("xyz")), max_size=8))
def test_a_version_never_holds_two_digests_of_one_file(contents):
    numbers, versions = versions_among(contents)
    assert all(content.items() <= versions[number].items() for content, number in zip(contents, numbers, strict=True))
    assert all(any(one[name] != other[name] for name in one.keys() & other) for one, other in combinations(versions, 2))


def test_keys_that_release_0_1_lacked_are_no_difference(runs):
    later_keys = {"recognizer.agent.train.waves": [], "recognizer.agent.train.fast_ppo": True, "env.starts": None}
    agent = {"recognizer.agent.train.timesteps": 100, "recognizer.agent.algorithm._target_": "stable_baselines3.SAC"}
    made_up(runs, 0.5, None, agent)
    made_up(runs, 0.5, None, agent | later_keys, made_by={"given": {"software": {"gr-runner": "0.3.0"}}, "opened": {}})
    assert labels(reported(runs)) == ["all runs"]
