import numpy as np
import plugins
import pytest
from support import EXAMPLES, FEINT, episodes, queries_of, refusal, summary

import gr_runner
from gr_runner.cli.main import main

BRIEF = ["env.max_steps=10", "rollout.episodes=2", "rollout.require_success=false"]


def scripted(action, *overrides):
    return ["actor.name=scripted", "actor._target_=plugins.Scripted", f"actor.action={action}", *BRIEF, *overrides]


def test_the_example_actor_feints_and_arrives_with_no_model(feints):
    assert feints.models == [] and feints.metrics["rollout/success_rate"] == 1
    assert summary(feints.directory)["name"] == "puck-feint-seed0"
    for (goal, _), episode in episodes(feints).items():
        positions = episode.states["achieved_goal"]
        distances = np.linalg.norm(positions - goal, axis=1)
        others = [other for other in gr_runner.load_dataset(feints.directory).goals if other != goal]
        headings = [(other - positions[4]) / np.linalg.norm(other - positions[4]) for other in others]
        feint = (positions[10] - positions[4]) / np.linalg.norm(positions[10] - positions[4])
        assert max(heading @ feint for heading in headings) > 0.99
        assert (np.diff(distances[10:]) < 0).all() and distances[-1] < 0.1
    assert main(["reproduce", str(feints.directory)]) == 0


def test_an_actor_is_told_its_goal_and_the_other_candidates_in_no_telling_order(run):
    plugins.Scripted.briefings = ()
    run("env=minigrid_lava", *scripted(0), "env.goals=[[6,5],[1,3],[4,7]]")
    assert {(briefing.goal, briefing.others) for briefing in plugins.Scripted.briefings} == {
        ((6, 5), ((1, 3), (4, 7))),
        ((1, 3), ((4, 7), (6, 5))),
        ((4, 7), ((1, 3), (6, 5))),
    }


def test_noise_acts_on_an_actor_that_ranks_no_actions(run):
    played = episodes(run("env=minigrid_lava", *scripted(0), "noise.jitter=1", "noise.warmup_steps=0")).values()
    assert {action for episode in played for action in episode.policy_actions} == {0}
    executed = {action for episode in played for action in episode.actions}
    assert 0 not in executed and len(executed) > 3


def test_a_change_of_mind_is_stored_and_sets_the_answer(run):
    result = run("env=minigrid_lava", *scripted(0, "actor.change_at=4"), "noise=none", "recognizer=nearest_goal")
    assert episodes(result)[(6, 5), 0].step_goals == [(1, 3)] * 4 + [(6, 5)] * 7
    answers = queries_of(result).query("episode == 2 and mode == 'prefix'")
    assert answers["goal"].tolist() == ["[1, 3]"] + ["[6, 5]"] * 4


@pytest.mark.parametrize(
    ("env", "action"),
    [("minigrid_lava", 7), ("minigrid_lava", 0.5), ("minigrid_lava", "left"), ("parking", [0, 2]), ("parking", [0])],
)
def test_an_action_outside_the_space_is_refused(env, action, run):
    with pytest.raises(gr_runner.UserError, match="not in the action space"):
        run(f"env={env}", *scripted(action))


@pytest.mark.parametrize("override", ["train.timesteps=5", "algorithm=td3", "model.path=x", "rollout.guidance=0.5"])
def test_an_agents_settings_are_refused_for_another_actor(override):
    assert "has no effect with actor=feint" in refusal(*FEINT, override, config_dir=EXAMPLES)


def test_a_class_that_is_no_actor_is_refused():
    assert "no method `start`" in refusal("actor.name=x", "actor._target_=plugins.Constant")
