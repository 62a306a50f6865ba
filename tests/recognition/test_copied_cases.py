"""Equal sequences are normal in event logs. Only cases that two logs really share are copies."""

import numpy as np
import pytest

import gr_runner
from gr_runner.data.leaks import describe_leak_in
from gr_runner.errors import ConfigError
from gr_runner.evaluation.checks import refuse_overlap
from gr_runner.recognition.duplicates.copies import copies_across, copy_groups_in
from gr_runner.types import Trajectory


@pytest.fixture
def log(tmp_path):
    def log(sequences, names):
        """Each case's first action is its goal."""
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        cases = zip(sequences, names, strict=False)
        gr_runner.write_dataset(
            folder, [Trajectory(None, actions=each, goal=each[0], name=name) for each, name in cases]
        )
        return gr_runner.load_dataset(folder)

    return log


def sequences(count, length, seed):
    """With the goals in turn, so that two logs have the same goal under the same number."""
    rng = np.random.default_rng(seed)
    return [["tea" if case % 2 else "soup", *rng.choice(list("abc"), length)] for case in range(count)]


@pytest.mark.parametrize("length", [0, 1, 4, 12])
def test_honest_logs_that_both_number_their_cases_share_none(log, length):
    scored, training = log(sequences(60, length, 0), range(60)), log(sequences(200, length, 1), range(200))
    assert copies_across(scored, training) == copies_across(training, scored) == {}
    assert copy_groups_in(training).tolist() == list(range(200))
    copies_across(scored, scored).clear()  # The remembered result stays whole.
    assert len(copies_across(scored, scored)) == 60


def test_cases_that_keep_their_names_are_found_among_equal_ones(log):
    cases = sequences(60, 2, 0)
    scored, training = log(cases[:32], range(32)), log(cases[30:], range(30, 60))
    assert copies_across(scored, training) == {30: 0, 31: 1}
    with pytest.raises(ConfigError, match=r"repeats 2 of the 32 .* its case '30' repeats case '30'"):
        refuse_overlap(scored, training)
    assert copy_groups_in(log([cases[0]] * 3, "aba")).tolist() == [0, 1, 0]


def test_a_renamed_log_is_found_though_it_has_a_few_other_cases_and_actions(log):
    cases = sequences(40, 12, 0)
    scored, training = log([["tea", "aaa"], *cases[:30]], range(31)), log(cases, range(100, 140))
    assert copies_across(scored, training) == {case + 1: case for case in range(30)}


def test_an_action_that_tells_the_goal_is_no_leak(log):
    assert describe_leak_in(log(sequences(40, 0, 0), range(40)), (), ["actions"]) is None
