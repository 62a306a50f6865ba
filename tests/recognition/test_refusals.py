"""Recognizers that cannot work are refused, with advice that can."""

import dataclasses
import re

import numpy as np
import pytest
from support import REPOSITORY, plan, refusal
from walks import DESK, DOOR, stored, walks

import gr_runner

NO_CONTESTANTS = {"none", "answers", "command", "oracle"}
BUILT_IN = {path.stem for path in (REPOSITORY / "conf/recognizer").glob("*.yaml")} - NO_CONTESTANTS


def advised(*overrides):
    listed = re.search(r"fit as things are: (.*)\.", refusal(*overrides))
    return set(listed[1].split(", ")) if listed else set()


def fits(*overrides):
    try:
        return plan(*overrides).recognition is not None
    except gr_runner.UserError:
        return False


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [
        ["env=minigrid_lava"],
        ["env=minigrid_lava", "observe.channels=[actions]"],
        ["env=minigrid_lava", "assume.prior=[1,2,3]"],
        ["env=point_maze_obstacles"],
        ["env=parking"],
        ["env=map", "env.map='S..\n...'", "env.goals=[[2,0],[2,1]]"],
    ],
)
def test_the_advice_is_exactly_the_recognizers_that_fit(overrides):
    fitting = {name for name in BUILT_IN if fits(*overrides, f"recognizer={name}")}
    assert advised(*overrides, f"recognizer={min(BUILT_IN - fitting)}") == fitting


def test_the_advice_for_episodes_without_a_simulator(tmp_path):
    tracks = [stored(tmp_path / "tracks", walks([2, 2])), "recognizer=graml"]
    without_labels = {"inverse_planning", "cost_difference", "mirroring", "nearest_goal"}
    assert advised(*tracks) == without_labels
    assert advised(*tracks, "data.folds=2") == without_labels | {"ranker", "neighbours", "lstm"}

    logs = [gr_runner.Trajectory(None, actions=np.array([0, 1, 1]), goal=goal) for goal in (DOOR, DESK)]
    assert "data.train: sequence, action_counts, lstm." in refusal(stored(tmp_path / "logs", logs), "recognizer=graml")

    steering = [dataclasses.replace(log, actions=np.ones((3, 2))) for log in logs]
    assert "No other built-in recognizer fits" in refusal(stored(tmp_path / "steering", steering), "recognizer=graml")


def test_an_own_agent_that_cannot_reach_its_goal_stops_the_run_also_from_the_cache(run):
    overrides = ["env=minigrid_lava", "actor=planner", "rollout.episodes=1", "rollout.max_attempts=3"]
    overrides += ["recognizer=graql", "recognizer.agent.train.timesteps=1"]
    accepted = run(*overrides, "rollout.require_success=false")
    assert accepted.metrics["recognition/accuracy/all"] < 0.7
    with pytest.raises(gr_runner.UserError, match=r"own agent has not learnt .* 3 attempts in a row"):
        run(*overrides)


def test_an_own_agent_that_reaches_its_goal_only_by_luck_stops_the_run(run):
    corridor = ["env=map", "env.map='...S...\n#######'", "env.goals=[[0,0],[6,0]]", "env.max_steps=15", "noise=none"]
    with pytest.raises(gr_runner.UserError, match="its training ended at"):
        run(*corridor, "rollout.episodes=1", "recognizer=graql", "recognizer.agent.train.timesteps=1")


def test_scores_that_cannot_fit_in_memory_are_refused_at_once():
    many = ["rollout.episodes=100000", f"observe.fractions={[n / 100 for n in range(1, 101)]}", "env.random_goals=90"]
    room = ["env=map", f"env.map='S{'.' * 99}\n{'.' * 100}'", "actor=planner", "recognizer=nearest_goal"]
    assert "GiB of memory" in refusal(*room, *many)
