"""What the check refuses or warns about before any work, and what it lets pass in silence."""

import os
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import simulators
from support import ENVIRONMENT, plan, refusal, summary
from trials import PPO, TABLE, WALKER, advice, line, simulator, trial

import gr_runner
from gr_runner.envs.checks import conformance

FLATTEN = "env.wrappers=[gymnasium.wrappers.FlattenObservation]"
FLAT_LAVA = ["env=minigrid_lava", FLATTEN, "train.reward=simulator"]


@pytest.mark.parametrize(
    ("overrides", "rule"),
    [
        (simulator("Seedless"), "unexpected keyword argument 'seed'"),
        (simulator("BareReset"), "must return (observation, info)"),
        (simulator("FourValues"), "(observation, reward, terminated, truncated, info)"),
        (simulator("NoInfo"), "with a dict as info"),
        (simulator("Drift", size=3), "has the shape (2,), and its space, Box(-50.0, 50.0, (3,), float32), has the"),
        (simulator("Drift", dtype="int64"), "Its space, Box(-50, 50, (2,), int64), would store it as [0, 0]"),
        (simulator("Drift", fault="nan_state"), "the observation [nan,  5.] at step 5"),
        (simulator("Drift", fault="huge_state"), "at step 5. An observation must be finite, as float32"),
        (simulator("Drift", fault="nan_reward"), "the reward nan at step 5"),
        (simulator("Drift", fault="inf_reward", step=12), "the reward -inf at step 12"),
        (simulator("Drift", fault="two_rewards"), "at step 5. A reward must be one number"),
        (simulator("Drift", fault="crash", step=1), "KeyError: 'no such move' (simulators.py, line"),
        (line(quirk="deaf"), "did not take the goal [0]"),
        ([*line(quirk="deaf"), FLATTEN], "did not take the goal [0]"),
        (line("OptionlessDomain"), "NoOptions.reset takes no options, so it cannot be given a goal"),
    ],
)
def test_a_broken_rule_is_named(overrides, rule):
    assert rule in refusal(*overrides, "algorithm=ppo")


@pytest.mark.slow
def test_goals_in_other_units_need_a_goal_vector(tmp_path):
    assert "define LineDomain.goal_vector" in refusal(*line(quirk="mirrored"), *WALKER)
    episode = trial(tmp_path, *line("MirroredLineDomain", quirk="mirrored"), *WALKER).data.trajectory(0)
    assert (episode.goal, episode.states["achieved_goal"][-1]) == ((0,), 9)


@pytest.mark.parametrize(
    ("overrides", "warning"),
    [
        (simulator("Entropy"), "does not repeat an episode from its seed"),
        (simulator("Remembers"), "restore everything that an episode changes"),
        (simulator("Drift", fault="crash"), "fails under random actions"),
        (simulator("Drift", fault="far_state"), "[1000.,    5.] at step 5, well outside its space"),
        (simulator("LoadedDie"), "the observation 7 at step 5, well outside its space"),
    ],
)
def test_what_may_still_be_wanted_is_a_warning(overrides, warning):
    (found,) = plan(*overrides, "algorithm=ppo").warnings
    assert warning in found


def test_a_warning_reaches_the_terminal_the_summary_and_a_dry_run(run, capsys):
    run(*simulator("Entropy"), *PPO, "dry_run=true")
    assert "does not repeat" in capsys.readouterr().err
    (warning,) = summary(run(*simulator("Entropy"), *PPO).directory)["warnings"]
    assert "does not repeat" in warning and warning in capsys.readouterr().err


def test_the_environment_that_an_agent_only_trains_in_is_checked_too():
    transfer = ["rollout=transfer", "rollout.env.kwargs.fault=null", "rollout.require_success=false", "algorithm=ppo"]
    assert "the reward nan at step 5" in refusal(*simulator("Drift", fault="nan_reward"), *transfer)


def _check_gym(env_id, *wrappers):
    changes = {"id": env_id, "wrappers": list(wrappers)}
    domain = plan(*simulator("Drift"), "algorithm=ppo").domain.model_copy(update=changes)
    with domain.make() as env:
        return conformance.check(domain, env, [None])


def _ids(package):
    return [name for name, spec in gym.registry.items() if package in str(spec.entry_point)]


@pytest.mark.slow
def test_well_known_environments_pass_in_silence():
    robots = ["PointMaze_UMaze-v3", "PandaPush-v3", "HandReach-v3", "two-way-v0"]
    for env_id in [*_ids("gymnasium.envs.classic_control"), *_ids("gymnasium.envs.toy_text"), *robots]:
        assert _check_gym(env_id).warnings == (), env_id
    assert _check_gym("MiniGrid-FourRooms-v0", "minigrid.wrappers.FlatObsWrapper").warnings == ()


class UnseededReward(gym.RewardWrapper):
    def reward(self, reward):
        return reward + np.random.default_rng().random()


def test_a_panda_simulator_that_draws_from_entropy_gets_the_warning():
    (warning,) = _check_gym("PandaReach-v3", f"{__name__}.UnseededReward").warnings
    assert "does not repeat" in warning


@pytest.mark.slow
def test_the_report_is_remembered(monkeypatch):
    plan(*line(), *WALKER)
    monkeypatch.setattr(simulators.Line, "step", None)
    assert plan(*line(), *WALKER, "seed=1").warnings == []


@pytest.mark.slow
def test_the_check_imports_neither_torch_nor_mlflow():
    code = "import sys, support; support.plan(); sys.exit('torch' in sys.modules or 'mlflow' in sys.modules)"
    paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.run([sys.executable, "-c", code], env={**ENVIRONMENT, **paths}).returncode == 0


# Leaks


@pytest.mark.parametrize(
    "overrides",
    [
        ["env=minigrid_lava", FLATTEN],
        [
            "env=minigrid_lava",
            "env.wrappers=[gymnasium.wrappers.FlattenObservation,gymnasium.wrappers.NormalizeObservation]",
        ],
        ["env=minigrid_crossing", "env.image=true", "env.wrappers=[minigrid.wrappers.ImgObsWrapper]"],
        line(quirk="compass"),
        line(quirk="noisy_compass"),
        line(quirk="strict_compass"),
        [*line(quirk="starts_elsewhere"), FLATTEN],
    ],
)
def test_no_recognizer_is_shown_a_state_that_gives_the_goal_away(overrides):
    actor = ["actor.name=idle", "actor._target_=plugins.Scripted", "actor.action=0"]
    assert "gives the goal away" in refusal(*overrides, *actor, "recognizer=nearest_goal")


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [
        [*line(quirk="starts_elsewhere"), *WALKER],
        [*line(), *WALKER, "env.wrappers=[{_target_:gymnasium.wrappers.FilterObservation,filter_keys:[observation]}]"],
        ["env=bit_flipping", "env.bits=2"],
        ["env=minigrid_lava", "env.image=true"],
    ],
)
def test_a_start_that_avoids_the_goal_is_no_leak_and_neither_is_a_hidden_entry(overrides):
    assert plan(*overrides).facts.revealing == ()


@pytest.mark.slow
def test_a_leak_is_refused_wherever_a_recognizer_meets_it(tmp_path):
    recorded = trial(tmp_path, *line(quirk="compass"), *WALKER)
    assert "the entry 'compass'" in recorded.warnings[0] and recorded.data.manifest["revealing_keys"] == ["compass"]
    gr_runner.write_dataset(
        tmp_path / "own", recorded.data, overrides=[o for o in line(quirk="compass") if "goals" not in o]
    )
    for folder in (recorded.data.folder, tmp_path / "own"):
        assert "gives the goal away" in refusal(f"data.path={folder}", "recognizer=nearest_goal")
    with pytest.raises(gr_runner.UserError, match="gives the goal away"):
        gr_runner.load_recognizer([*FLAT_LAVA, "recognizer=graml", f"output_root={tmp_path}"])


@pytest.mark.slow
def test_each_advice_against_a_leak_works(tmp_path):
    guess = ["recognizer.name=constant", "recognizer._target_=plugins.Constant"]
    message = refusal(*FLAT_LAVA, *guess)
    assert "leave out the wrapper" in message and plan("env=minigrid_lava", *guess).warnings == []
    assert plan(*FLAT_LAVA, *guess, *advice(message, "actions alone with")).warnings == []

    assert "LineDomain.hidden_keys" in refusal(*line(quirk="compass"), *WALKER, *guess)
    assert plan(*line("BlindLineDomain", quirk="compass"), *WALKER, *guess).warnings == []

    by_id = [*simulator("Line", quirk="compass"), "rollout=goal_conditioned", "env.goals=[[0],[9]]", *WALKER, *guess]
    hide = advice(refusal(*by_id), "record the episodes with")
    view = trial(tmp_path, *by_id, *hide).data.observations()[0]
    assert set(view.states) == {"observation", "achieved_goal"}
    assert "Did you mean 'compass'" in refusal(*by_id, "env.hidden=[compas]")
    nothing = [*by_id, "env.hidden=[compass,observation,achieved_goal]"]
    assert plan(*nothing, *advice(refusal(*nothing), "Set")).warnings == []


@pytest.mark.slow
def test_bayes_needs_the_position_to_be_shown():
    shown = [*simulator("Line"), "rollout=goal_conditioned", "env.goals=[[0],[9]]", *WALKER, "recognizer=bayes"]
    shown.append("recognizer.agent.algorithm=ppo")
    filtered = "env.wrappers=[{_target_:gymnasium.wrappers.FilterObservation,filter_keys:[observation,desired_goal]}]"
    assert "Leave out the entry of env.hidden" in refusal(*shown, "env.hidden=[achieved_goal]")
    assert "Leave out the entry of env.hidden" in refusal(*line(), *WALKER, "recognizer=bayes", filtered)
    assert plan(*shown).recognizer_specs


@pytest.mark.slow
def test_hiding_an_entry_keeps_the_model():
    free = [*simulator("Line", quirk="compass"), "algorithm=ppo"]
    assert plan(*free).actor_keys == plan(*free, "env.hidden=[compass]").actor_keys


def test_a_leak_that_appears_only_later_is_found_in_the_recorded_episodes(tmp_path):
    late = [*line(quirk="late_compass"), *WALKER]
    with pytest.raises(gr_runner.UserError, match=r"cannot be scored.*the entry 'compass'"):
        trial(tmp_path, *late, "recognizer=nearest_goal")
    recorded = trial(tmp_path, *late)
    assert "the entry 'compass'" in recorded.warnings[0]
    assert "gives the goal away" in refusal(f"data.path={recorded.data.folder}", "recognizer=nearest_goal")
    assert trial(tmp_path, *line(quirk="starts_elsewhere"), *WALKER, "recognizer=nearest_goal").warnings == []


@pytest.mark.parametrize("quirk", ["forgets", "two_faced"])
@pytest.mark.parametrize("wrappers", ["[]", "[{_target_:gymnasium.wrappers.ClipReward,max_reward:1}]"])
def test_a_success_outside_the_goal_stops_the_run(quirk, wrappers, tmp_path):
    with pytest.raises(gr_runner.UserError, match="outside the goal's region"):
        trial(tmp_path, *line(quirk=quirk), "env.goals=[[9]]", f"env.wrappers={wrappers}", *WALKER)


def test_warnings_about_episodes_follow_their_dataset(tmp_path):
    still = ["actor.name=idle", "actor._target_=plugins.Scripted", "actor.action=0", "rollout.require_success=false"]
    doubtful = trial(tmp_path, *line(quirk="forgets"), *still, "rollout.episodes=2")
    other = trial(tmp_path, *line(), *WALKER, "seed=1")
    (warning,) = doubtful.warnings
    assert "desired_goal became" in warning
    assert plan(f"data.path={doubtful.data.folder}", "recognizer=nearest_goal").warnings == [f"data.path: {warning}"]
    learning = [f"data.path={other.data.folder}", f"data.train={doubtful.data.folder}", "recognizer=neighbours"]
    assert plan(*learning).warnings == [f"data.train: {warning}"]


@pytest.mark.slow
def test_a_state_outside_its_categories_is_stored_as_it_is_and_refused_to_a_network(tmp_path):
    assert np.max(trial(tmp_path, *simulator("LoadedDie"), *TABLE).data.trajectory(0).states) == 7
    with pytest.raises(gr_runner.UserError, match="the observation 7 at step 5 of a training episode"):
        trial(tmp_path, *simulator("LoadedDie"), *PPO)
