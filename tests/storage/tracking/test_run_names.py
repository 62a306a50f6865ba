"""What can be read in MLflow's UI: the start of a run's name, and lines that fit its width."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gr_runner.storage.tracking.mlflow_run import wrapped
from gr_runner.storage.tracking.run_names import run_list_labels, run_list_names

MAZES = ["point_maze_four_rooms", "point_maze_obstacles"]


def grid(**values):
    return [" ".join(map("{}={}".format, values, each)) for each in itertools.product(*values.values())]


@pytest.mark.parametrize(
    ("names", "first"),
    [
        (
            grid(seed=[0, 1], recognizer=["inverse_planning", "bayes"], env=["point_maze_four_rooms", "point_maze_x"]),
            "four_rooms inverse_planning seed=0",
        ),
        (grid(env=["minigrid_lava", "parking"], pair=["ours", "theirs"]), "ours minigrid_lava"),
        (grid(**{"noise.jitter": [0.1, 0.3], "train.fast": ["true", "false"]}), "jitter=0.1 fast=true"),
        (grid(**{"data.path": ["/data/mall/east.csv", "/data/mall/west.csv"]}), "east.csv"),
        (grid(pair=["level_1", "level_2"]), "level_1"),
        (grid(**{"train.seed": [0, 1], "recognizer.seed": [2, 3]}), "train.seed=0 recognizer.seed=2"),
        (["parking actor 1 bayes seed 3", "panda_reach actor 2 lstm"], "bayes parking seed 3 actor 1"),
        (["parking-sac-seed0"], "parking-sac-seed0"),
    ],
)
def test_a_label_has_the_whole_words_that_tell_its_job_apart(names, first):
    labels = run_list_labels(names)
    assert labels[0] == first and len(set(labels)) == len(names)


@settings(max_examples=30)
@given(st.lists(st.text("ab_/= 1.", max_size=30), max_size=12))
def test_any_names_differ_in_their_first_characters(names):
    assert len({name[:20] for name in run_list_names(names)}) == len(names)


@pytest.mark.parametrize(
    ("values", "first"),
    [
        ({"recognizer": ["bayes", "graql"]}, "bayes seed=0"),
        ({"recognizer": ["inverse_planning", "bayes"]}, "0 inverse_planning seed=0"),
        ({"env": MAZES, "recognizer": ["bayes", "graql"]}, "0 bayes four_rooms seed=0"),
        ({"env": MAZES, "recognizer": ["inverse_planning", "bayes"]}, "0 four_rooms inverse_planning seed=0"),
        ({"noise.jitter": [0.1, 0.2], "env": MAZES, "pair": ["b", "c"]}, "0 b jitter=0.1 four_rooms seed=0"),
        (
            {"noise.jitter": [0.1, 0.2], "env": MAZES, "pair": ["ours", "theirs"]},
            "0: ours jitter=0.1 four_rooms seed=0",
        ),
    ],
)
def test_a_name_starts_with_what_differs_wherever_that_fits(values, first):
    names = run_list_names(grid(**values, seed=[0, 1, 2]))
    assert names[0] == first and len({name[:20] for name in names}) == len(names)


@settings(max_examples=30)
@given(st.lists(st.sampled_from([" ", "\n", "word", "/" * 90, " " * 100])).map("".join))
def test_wrapping_loses_nothing(text):
    assert "".join(wrapped(text).split()) == "".join(text.split())
    assert all(len(line) <= 72 for line in wrapped(text).splitlines())
