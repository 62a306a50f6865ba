"""Which metric a report leads with."""

import json
import shutil

import pytest
from made_up_runs import made_up, reported, rows

PARTIAL, OVERALL = "recognition/accuracy/partial", "recognition/accuracy/all"
HALL = ["env=map", "env.map='..........\nS.........\n..........'", "env.goals=[[9,0],[9,2]]"]


@pytest.fixture
def runs(tmp_path):
    return tmp_path / "runs"


def test_partial_views_decide_and_all_views_stay_available(runs):
    made_up(runs, (0.6, 0.7), {"recognizer.name": "early"})
    made_up(runs, (0.5, 1.0), {"recognizer.name": "late"})
    leader = rows(reported(runs) / "ranking.csv")[0]
    assert (leader["recognizer.name"], leader["metric"], leader["mean"]) == ("early", PARTIAL, 0.6)
    (gap,) = rows(reported(runs) / "recognizer_differences.csv")
    assert (gap["partial_difference"], gap["difference"]) == pytest.approx((0.1, -0.1))
    leader = rows(reported(runs, "--metric", OVERALL) / "ranking.csv")[0]
    assert (leader["recognizer.name"], leader["mean"]) == ("late", 0.75)


def test_a_run_of_whole_episodes_alone_is_not_left_out_of_the_ranking(run, runs):
    for name, fractions in (("whole", "[1]"), ("both", "[0.5,1]")):
        result = run(*HALL, "rollout.episodes=2", "recognizer=nearest_goal", f"observe.fractions={fractions}")
        shutil.copytree(result.directory, runs / name)
    assert [row["metric"] for row in rows(reported(runs) / "ranking.csv")] == [OVERALL] * 2


def test_a_run_that_did_not_store_its_partial_accuracy_gets_the_same(run, runs):
    goals = ["env.goals=[[9,0],[9,2],[5,2]]", "assume.goals=[[9,0],[9,2]]"]
    result = run(*HALL[:2], *goals, "rollout.episodes=5", "recognizer=nearest_goal", "observe.sensor_noise=1")
    path = shutil.copytree(result.directory, runs) / "summary.json"
    summary = json.loads(path.read_text())
    summary["metrics"] = {name: value for name, value in summary["metrics"].items() if "/partial" not in name}
    path.write_text(json.dumps(summary))
    (row,) = rows(reported(runs) / "recognition.csv", mode="partial")
    for name in ("accuracy", "accuracy_low", "nearest_goal", "majority"):
        assert row[name] == pytest.approx(result.metrics[f"recognition/{name}/partial"])


@pytest.mark.parametrize("rejects", [True, False])
def test_an_actor_does_not_win_by_failing_early(run, runs, rejects):
    noisy = [*HALL, "noise=epsilon", "noise.epsilon=0.5", f"rollout.require_success={rejects}"]
    hurried, patient = (run(*noisy, f"env.max_steps={steps}") for steps in (13, 200))
    assert hurried.metrics["rollout/mean_return"] > patient.metrics["rollout/mean_return"]
    for result in (hurried, patient):
        shutil.copytree(result.directory, runs / result.directory.name)
    report = reported(runs)
    leader = rows(report / "ranking.csv")[0]
    assert (leader["env.max_steps"], leader["metric"], leader["mean"]) == (200, "rollout/success_rate", 1)

    of_attempts = [row["mean"] for row in rows(report / "results.csv", metric="rollout/mean_attempt_return")]
    if rejects:  # Each rejected attempt took 13 steps, which cost at least 1 each.
        kept, share = hurried.metrics["rollout/mean_return"], hurried.metrics["rollout/success_rate"]
        assert -13 * 2**0.5 < (of_attempts[0] - share * kept) / (1 - share) <= -13
        assert of_attempts[1] == patient.metrics["rollout/mean_return"]
    else:
        assert not of_attempts
