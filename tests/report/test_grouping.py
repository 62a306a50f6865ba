import json

import pytest
from made_up_runs import made_up, reported, rows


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


@pytest.mark.parametrize("where", ["recipe", "pair", "experiment"])
def test_a_key_is_named_unless_a_recipe_set_it(runs, where):
    made_up(runs, 0.5, {"algorithm.name": "sac"})
    pair = {"pair": "short", "pairs": {"short": ["train.timesteps=4000"]}} if where == "pair" else {}
    folder = made_up(runs, 0.6, {"algorithm.name": "td3"}, {"train.timesteps": 4000, **pair})
    if where == "experiment":
        (folder / "own_files/experiment").mkdir(parents=True)
        (folder / "own_files/experiment/short.yaml").write_text("train: {timesteps: 4000}")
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


def test_pooling_a_key_pools_what_goes_with_it(runs):
    for env, algorithm, accuracy in (("maze", "td3", 0.4), ("grid", "dqn", 0.8)):
        made_up(runs, accuracy, {"env.name": env, "algorithm.name": algorithm})
    (row,) = rows(reported(runs, "--pool", "env") / "results.csv", metric="recognition/accuracy/all")
    assert (row["group"], row["mean"]) == ("all runs", pytest.approx(0.6))


def test_comparisons_do_not_stop_at_300(runs):
    for number in range(26):
        made_up(runs, number / 100, {"recognizer.name": f"r{number}"})
    assert len(rows(reported(runs) / "recognizer_differences.csv")) == 26 * 25 / 2
