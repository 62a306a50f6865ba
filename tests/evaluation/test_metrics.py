"""The metrics, against values worked out by hand."""

from math import log

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import plugin, summary
from walks import DESK, DOOR, LIFT, measured, stored, track

from gr_runner.cli.main import main
from gr_runner.evaluation.problem import OUTSIDE
from gr_runner.evaluation.stepwise import Stepwise

BETWEEN = (5.0, 5.0)  # As near the door as the desk.
PREFIXES = ["observe.modes=[prefix]", "observe.fractions=[0.5,1]"]


def named(result):
    return {name.removeprefix("recognition/"): value for name, value in result.metrics.items()}


def assert_has(metrics, expected):
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


@pytest.fixture(scope="module")
def by_hand(tmp_path_factory):
    """The nearest goal's credit at each step is on the right."""
    episodes = [
        track([DESK, BETWEEN, DOOR, DOOR], DOOR),  # 0 ½ 1 1
        track([DOOR, DOOR, DOOR, LIFT], DOOR),  # 1 1 1 0
        track([DOOR, DOOR, DOOR, DOOR, DESK, DESK], step_goals=[DOOR] * 3 + [DESK] * 3),  # 1 1 1, 0 1 1
        track([LIFT, LIFT, LIFT, LIFT], step_goals=[LIFT] * 2 + [DOOR] * 2),  # 1 1, 0 0
    ]
    return stored(tmp_path_factory.mktemp("by_hand") / "data", episodes)


@pytest.mark.parametrize("recognizer", [["recognizer=nearest_goal"], plugin("NearestByPrefixes")])
def test_ties_and_changes_of_goal(by_hand, recognizer):
    metrics = measured(by_hand, *recognizer, *PREFIXES)
    assert_has(metrics, {"accuracy/prefix/50": 3.5 / 4, "hit_rate/prefix/50": 1, "spread/prefix/50": 5 / 4})
    assert_has(metrics, {"accuracy/all": 5.5 / 8, "hit_rate/all": 6 / 8, "spread/all": 9 / 8})
    assert_has(metrics, {"majority/prefix/50": 3 / 4, "majority/prefix/100": 3 / 4, "majority/all": 6 / 8})
    assert_has(metrics, {"ranked_first/all": (2.5 / 4 + 3 / 4 + 5 / 6 + 2 / 4) / 4, "ranked_first/prefix/50": 3.25 / 4})
    assert_has(metrics, {"convergence/all": (2 / 4 + 0 + 2 / 6 + 0) / 4, "convergence/prefix/50": 3 / 4})
    assert_has(metrics, {"switch_delay/all": (1 + 2) / 2, "switch_missed/all": 1 / 2})
    assert not any(name.startswith("log_loss") for name in metrics)


def test_steps_toward_no_candidate_are_left_out(by_hand):
    metrics = measured(by_hand, "recognizer=nearest_goal", "assume.goals=[desk,lift]", *PREFIXES)
    # What is left: 1 1 toward the lift, and 1 1 1 toward the desk, which is nearer the door than the lift is.
    assert_has(metrics, {"ranked_first/all": 1, "convergence/all": 1, "switch_delay/all": 0})
    assert_has(metrics, {"majority/all": 1 / 2, "majority/prefix/50": 1, "hit_rate/all": 1})


def test_each_episodes_own_candidates(run, tmp_path, capsys):
    episodes = [
        track([LIFT, LIFT], DOOR),
        track([LIFT, LIFT], DOOR, candidates=[DOOR, DESK]),
        track([LIFT, LIFT], DESK, candidates=[DESK, LIFT]),
        track([LIFT, LIFT], LIFT, candidates=[DOOR, LIFT]),
        track([LIFT, LIFT], LIFT, candidates=[DOOR, DESK]),  # Its goal is none of them.
    ]
    result = run(stored(tmp_path / "data", episodes), *plugin("Spy"), "assume.prior=[3,1,0]", *PREFIXES)
    surprise = -(2 * log(3 / 4) + log(1) + log(1e-15)) / 4
    # The door is commonest. Without it, the desk and the lift tie.
    assert_has(named(result), {"majority/all": (1 + 1 + 0.5 + 0) / 4, "log_loss/all": surprise})
    assert_has(named(result), {"ranked_first/all": 3 / 4, "convergence/all": 3 / 4, "spread/all": 1})
    assert "switch_delay/all" not in named(result)
    assert "Chance is 0.46. The majority baseline is 0.62." in "".join(capsys.readouterr())
    assert main(["report", str(result.directory), "--out", str(tmp_path / "report")]) == 0
    assert pd.read_csv(tmp_path / "report/recognition.csv")["majority"].tolist() == [0.625] * 4


def test_a_brief_loss_of_the_lead_counts_also_without_score_steps(tmp_path):
    data = stored(tmp_path / "data", [track([DOOR] * 301 + [DESK] + [DOOR] * 98, DOOR)])
    for recognizer in (["recognizer=nearest_goal"], plugin("NearestByPrefixes")):
        assert_has(measured(data, *recognizer, *PREFIXES), {"ranked_first/all": 399 / 400, "convergence/all": 98 / 400})


def test_step_metrics_of_long_episodes_are_exact_or_left_out(run, tmp_path):
    data = stored(tmp_path / "data", [track([DOOR] * 1337 + [DESK] * 663, step_goals=[DOOR] * 1200 + [DESK] * 800)])
    metrics = measured(data, "recognizer=nearest_goal", *PREFIXES)
    assert_has(metrics, {"switch_delay/all": 137, "ranked_first/all": 1863 / 2000, "convergence/all": 663 / 2000})
    result = run(data, *plugin("NearestByPrefixes"), *PREFIXES)
    assert not any(name.startswith(("ranked_first", "convergence", "switch")) for name in named(result))
    assert "a method score_steps" in summary(result.directory)["warnings"][0]


def test_many_goals_need_no_matrix_of_goals_by_goals(run, tmp_path):
    goals = {f"g{number}": (float(number), 0.0) for number in range(300)}
    episodes = [track([(seen, 0)] * 2, (float(meant), 0.0)) for seen, meant in [(0, 0), (0, 1), (7, 7)]]
    result = run(stored(tmp_path / "data", episodes, goals), "recognizer=nearest_goal", *PREFIXES)
    assert named(result)["macro_f1/all"] == pytest.approx((2 / 3 + 0 + 1) / 3)
    assert (result.directory / "recognition/results.json").stat().st_size < 300**2


def test_intervals_keep_a_subjects_tracks_together(run, tmp_path):
    """Six people, of whom three always fool the recognizer, are six observations and not sixty."""

    def people(count):
        episodes = [track([DOOR if n % 6 < 3 else LIFT] * 2, DOOR, subject=str(n % count)) for n in range(60)]
        return [stored(tmp_path / str(count), episodes), "recognizer=nearest_goal", *PREFIXES]

    assert measured(*people(60))["accuracy_low/all"] == pytest.approx(0.375, abs=0.02)
    result = run(*people(6))
    assert main(["report", str(result.directory), "--out", str(tmp_path / "report")]) == 0
    reported = pd.read_csv(tmp_path / "report/recognition.csv")["accuracy_low"]
    assert [named(result)["accuracy_low/all"], *reported] == [0] * 5 and named(result)["subjects"] == 6


STEP = st.tuples(st.sampled_from([0, 0.5, 1]), st.sampled_from([OUTSIDE, 0, 0, 1]))


@given(st.lists(st.lists(STEP, min_size=1, max_size=6), min_size=1, max_size=4))
def test_the_step_metrics_agree_with_plain_loops(episodes):
    def final_lead(credits):
        return next((back for back, credit in enumerate(reversed(credits)) if credit < 1), len(credits))

    expected = {"ranked_first": [], "convergence": [], "switch_delay": []}
    for steps in episodes:
        if judged := [credit for credit, goal in steps if goal != OUTSIDE]:
            expected["ranked_first"].append(np.mean(judged))
            expected["convergence"].append(final_lead(judged) / len(judged))
        changes = [n for n in range(1, len(steps)) if steps[n][1] != steps[n - 1][1]]
        for start, stop in zip(changes, [*changes[1:], len(steps)], strict=False):
            if steps[start][1] != OUTSIDE:
                expected["switch_delay"].append(stop - start - final_lead([credit for credit, _ in steps[start:stop]]))
    credit, truth = np.concatenate(episodes).T
    stepwise = Stepwise(credit, truth.astype(int), np.array([len(steps) for steps in episodes]))
    found = stepwise.span_metrics(stepwise.starts, stepwise.stops) | stepwise.switch_metrics()
    found.pop("switch_missed", None)
    assert found == pytest.approx({name: np.mean(values) for name, values in expected.items() if values})
