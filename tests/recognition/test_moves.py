"""`inverse_planning` follows an observed action to where it leads."""

import dataclasses

import numpy as np
import pytest
from support import plan

import gr_runner
from gr_runner.recognition.costs.moves import moves_in

HALL = ["env=map", 'env.map="S....#..\n.##..#..\n..#....."', "env.goals=[[7,0],[1,2]]"]
SHIFTED = [*HALL[:2], "env.origin=[10,20]", "env.resolution=0.5", "env.goals=[[13.5,20],[10.5,21]]"]


@pytest.mark.parametrize("place", [HALL, SHIFTED, ["env=minigrid_crossing"], ["env=minigrid_lava"]])
def test_a_move_leads_where_the_simulator_goes(place, run):
    overrides = [*place, "actor=planner", "noise=epsilon", "noise.epsilon=0.5", "rollout.episodes=3"]
    domain = plan(*overrides).domain
    for episode in gr_runner.load_dataset(run(*overrides).directory):
        points = domain.poses(episode.states)
        assert moves_in(domain)(points[:-1], episode.actions.reshape(-1)) == pytest.approx(points[1:])


def test_moves_are_unknown_under_a_wrapper_and_in_a_maze():
    wrapped = plan("env=minigrid_lava", "env.wrappers=[gymnasium.wrappers.RecordEpisodeStatistics]")
    assert moves_in(wrapped.domain) is None and moves_in(plan().domain) is None


def test_the_last_action_tells_neighbouring_goals_apart(run, root):
    place = ["env=map", 'env.map="S......\n.......\n......."', "env.goals=[[6,0],[6,1],[6,2]]", "noise=none"]
    queries = gr_runner.load_dataset(run(*place, "rollout.episodes=4").directory).queries("prefix", 1.0)
    recognizer = plan(*place, "recognizer=inverse_planning", f"output_root={root}").recognition.prepare()
    truth = [recognizer.goals.index(query.goal) for query in queries]
    views = [query.observation for query in queries]
    with_actions = recognizer.scores(views)[np.arange(len(truth)), truth]
    without = recognizer.scores([dataclasses.replace(view, actions=None) for view in views])
    assert with_actions.min() > 0.5 and with_actions.mean() > without[np.arange(len(truth)), truth].mean() + 0.2


def test_once_the_actions_cease_the_whole_episode_is_judged_by_its_states():
    recognizer = gr_runner.load_recognizer([*HALL, "recognizer=inverse_planning"])
    with_actions = [recognizer.update([x, 0], 0) for x in range(2)]
    mixed = recognizer.update([2, 0])
    recognizer.reset()
    states_alone = [recognizer.update([x, 0]) for x in range(3)]
    assert mixed == pytest.approx(states_alone[-1]) and with_actions[1] != pytest.approx(states_alone[1])
