"""Every space that SB3 takes: learned in, stored in the environment's own values, and recognised from."""

import re
import urllib.parse

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
from simulators import ACTIONS, OBSERVATIONS, Spaces
from support import plan, refusal
from trials import DQN, PPO, SAC, TABLE, WALKER, advice, line, simulator, slow, trial

import gr_runner
from gr_runner.data.export import export
from gr_runner.envs.spaces import Choices
from gr_runner.types import take_states

EMPTY_GRID = ["env=gym", "env.id=MiniGrid-Empty-5x5-v0", "env.max_steps=5"]
LEARN = ["train.timesteps=640", "algorithm.params.learning_rate=0.02", "algorithm.params.gamma=0"]
LEARN += ["algorithm.params.n_steps=64", "algorithm.params.batch_size=64", "algorithm.params.n_epochs=4"]


@pytest.mark.parametrize(
    ("action", "learner"),
    [
        ("several", [*PPO, *LEARN]),
        *(slow(name, [*PPO, *LEARN]) for name in ("shifted", "grid", "bits", "bit_grid", "matrix", "scalar")),
        ("shifted", [*TABLE, "train.timesteps=300"]),
    ],
)
def test_an_agent_learns_the_best_action_in_the_environments_own_values(action, learner, tmp_path):
    space, best = ACTIONS[action]
    observation = "die" if "algorithm=q_learning" in learner else "vector"
    played = trial(tmp_path, *simulator("Spaces", observation=observation, action=action), *learner)
    episode, agent = played.data.trajectory(0), played.agent()
    assert played.data.action_space == agent.action_space == space and episode.actions.shape == (4, *space.shape)
    assert all(space.contains(np.asarray(taken)) for taken in (*episode.actions, *episode.policy_actions))
    assert agent.act(episode.states[0]) == pytest.approx(np.array(best), abs=0.6)
    distribution = agent.action_distribution(episode.states)
    if isinstance(space, gym.spaces.Box):
        assert distribution.mean == pytest.approx(agent.act(episode.states), abs=1e-6)
    else:
        assert (Choices.of(space).taken(distribution.probabilities, np.array([best] * 5)) > 0.6).all()


@pytest.mark.parametrize(
    ("observation", "action", "learner"),
    [
        slow("scalar", "matrix", [*SAC, "train.normalize.observations=true"]),
        ("die", "shifted", DQN),
        slow("board", "several", [*PPO, "curiosity=forward"]),
        slow(
            "odd_keys", "grid", [*PPO, "algorithm=recurrent_ppo", "algorithm.params.policy_kwargs.lstm_hidden_size=4"]
        ),
        slow("nested", "choice", PPO),
    ],
)
def test_every_observation_space_is_stored_in_its_own_values(observation, action, learner, tmp_path):
    overrides = [*simulator("Spaces", observation=observation, action=action), *learner]
    played = trial(tmp_path, *overrides, "noise=none", "rollout.deterministic=true")
    episode, space, agent = played.data.trajectory(0), played.data.observation_space, played.agent()
    assert space == OBSERVATIONS[observation] or (observation == "nested" and space["arm"].shape == (4,))
    for step, taken in enumerate(episode.actions):
        assert np.array_equal(agent.act(take_states(episode.states, step)), taken)
    assert played.warnings == []


def test_the_entries_of_a_long_tuple_keep_their_places():
    with plan(*simulator("Spaces", observation="dozen"), *TABLE).domain.make() as env:
        assert env.reset(seed=0)[0] == {f"{index:02}": index for index in range(12)}


def test_whole_numbered_actions_are_executed_as_they_are_stored(tmp_path):
    episode = trial(tmp_path, *simulator("Spaces", action="whole"), *PPO, "noise=gaussian").data.trajectory(0)
    assert episode.rewards.tolist() == (-np.abs(episode.actions - [2, -2]).sum(axis=1)).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("action", ["several", "bits", "matrix"])
def test_a_stock_sb3_model_acts_as_it_does_there(action, tmp_path):
    model = sb3.PPO("MlpPolicy", Spaces(action=action), seed=0)
    model.save(tmp_path / "stock.zip")
    quiet = ["noise=none", "rollout.deterministic=true", "rollout.episodes=1"]
    played = trial(tmp_path, *simulator("Spaces", action=action), f"model.path={tmp_path / 'stock.zip'}", *quiet)
    episode = played.data.trajectory(0)
    expected = model.predict(episode.states[:-1], deterministic=True)[0]
    assert episode.actions == pytest.approx(expected, abs=1e-6)
    assert played.agent().act(episode.states[:-1]) == pytest.approx(expected, abs=1e-6)


def test_a_stock_model_that_ignored_the_start_of_its_actions_is_refused(tmp_path):
    sb3.PPO("MlpPolicy", Spaces(action="shifted")).save(tmp_path / "stock.zip")
    with pytest.raises(gr_runner.UserError, match="ignores `start`"):
        gr_runner.load_agent(tmp_path / "stock.zip")


@pytest.mark.slow
def test_a_model_for_other_choices_is_refused(tmp_path):
    other = Spaces()
    other.action_space = gym.spaces.MultiDiscrete([2, 3])
    sb3.PPO("MlpPolicy", other).save(tmp_path / "stock.zip")
    with pytest.raises(gr_runner.UserError, match="does not fit this environment"):
        trial(tmp_path, *simulator("Spaces", action="several"), f"model.path={tmp_path / 'stock.zip'}")


@pytest.mark.slow
@pytest.mark.parametrize("action", ["shifted", "several", "matrix"])
def test_an_actor_of_ones_own_acts_under_noise(action, tmp_path):
    played = trial(tmp_path, *line(action=action), *WALKER, "noise.warmup_steps=1", "noise.jitter=0.3")
    assert [episode.states["achieved_goal"][-1, 0] for episode in played.data] == [0, 0, 9, 9]
    assert any(not np.array_equal(episode.actions, episode.policy_actions) for episode in played.data)


def _agents(algorithm, timesteps):
    keys = [f"algorithm={algorithm}", "rollout=per_goal", f"train.timesteps={timesteps}", "train.eval.episodes=1"]
    if algorithm == "ppo":  # Under some seeds it never comes upon a sparse reward.
        keys += ["params.n_steps=64", "params.learning_rate=0.01", "train.reward=progress"]
    return [f"recognizer.agent.{key}" for key in keys]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("action", "recognizer"),
    [
        ("shifted", ["recognizer=graql", *_agents("q_learning", 1500)]),
        ("shifted", ["recognizer=bayes", *_agents("q_learning", 1500)]),
        ("several", ["recognizer=bayes", *_agents("ppo", 1000)]),
        ("matrix", ["recognizer=bayes", *_agents("ppo", 1000)]),
        ("matrix", ["recognizer=draco", *_agents("ppo", 1000)]),
        (
            "several",
            ["recognizer=graml", "recognizer.pairs=4000", "recognizer.base_goals=4", *_agents("ppo", 1000)],
        ),
    ],
)
def test_recognizers_read_such_actions(action, recognizer, run):
    result = run(*line(action=action), *WALKER, "noise=none", *recognizer)
    assert result.metrics["recognition/accuracy/prefix/100"] == 1


# Refusals, and their advice


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (simulator("Spaces", action="unbounded"), "Add"),
        slow([*simulator("Drift", continuous=True), "env.wrappers=[gymnasium.wrappers.ClipAction]"], "Add"),
        slow(simulator("Spaces", observation="caption"), "add"),
        slow(simulator("Spaces", observation="icon"), "add"),
        (EMPTY_GRID, "Add"),
        (
            [*EMPTY_GRID, "env.wrappers=[minigrid.wrappers.ImgObsWrapper]"],
            "add",
        ),
    ],
)
def test_the_wrapper_that_a_refusal_names_works(overrides, words, tmp_path):
    assert len(trial(tmp_path, *overrides, *PPO, *advice(refusal(*overrides, *PPO), words)).data) == 2


@pytest.mark.slow
def test_bounds_that_cannot_be_set_are_refused():
    bounded = "env.wrappers=[{_target_:gr_runner.envs.wrappers.BoundedActions,limit:%s}]"
    assert "needs a Box of actions, not Discrete(3). Leave it out" in refusal(*simulator("Spaces"), *PPO, bounded % 1)
    unbounded = [*simulator("Spaces", action="unbounded"), *PPO]
    assert "Raise the limit" in refusal(*unbounded, bounded % 2)
    space = plan(*unbounded, bounded % 5).facts.action_space
    assert (space.low.tolist(), space.high.tolist()) == ([-5, 3], [5, 5])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kwargs", "kind", "wrapper"),
    [
        ({"action": "pair"}, "ActionWrapper", "PairAsChoices"),
        ({"observation": "text"}, "ObservationWrapper", "TextLength"),
    ],
)
def test_a_wrapper_of_ones_own_serves_where_no_other_can(kwargs, kind, wrapper, tmp_path):
    assert f"gymnasium.{kind} into env.wrappers" in refusal(*simulator("Spaces", **kwargs), *PPO)
    assert len(trial(tmp_path, *simulator("Spaces", **kwargs), *PPO, f"env.wrappers=[simulators.{wrapper}]").data) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("action", "refused", "advised"),
    [
        ("several", ["sac", "dqn", "q_learning"], "ppo, a2c, trpo or recurrent_ppo"),
        ("bits", ["dqn", "recurrent_ppo"], "ppo, a2c or trpo"),
    ],
)
def test_several_choices_run_with_each_algorithm_that_a_refusal_names(action, refused, advised, tmp_path):
    several = simulator("Spaces", action=action)
    for name in refused:
        assert f"Use {advised}." in refusal(*several, f"algorithm={name}")
    for name in re.split(", | or ", advised):
        brief = ["train.timesteps=8", "algorithm.params.n_steps=8", "train.eval.episodes=1", "rollout.episodes=1"]
        brief += ["algorithm.params.batch_size=8"] * (name != "a2c")
        actions = trial(tmp_path, *several, f"algorithm={name}", *brief).data.trajectory(0).actions
        assert actions.shape == (4, *ACTIONS[action][0].shape)


@pytest.mark.slow
def test_stock_recurrent_ppo_takes_no_bits_either():
    with pytest.raises(RuntimeError, match="can't be cast"):
        sb3_contrib.RecurrentPPO("MlpLstmPolicy", Spaces(action="bits"), n_steps=8, batch_size=8).learn(8)


@pytest.mark.parametrize(
    ("observation", "action"),
    [("paths", "grid"), slow("odd_keys", "matrix"), slow("die", "shifted"), slow("board", "bit_grid")],
)
def test_a_minari_export_loads(observation, action, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    actor = ["actor.name=best", "actor._target_=plugins.Scripted", f"actor.action={ACTIONS[action][1]}"]
    data = trial(tmp_path, *simulator("Spaces", observation=observation, action=action), *actor).data
    export(data, "minari", tmp_path / "out")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "out"))
    loaded, episode = minari.load_dataset("gr-runner/gym-v0")[0], data.trajectory(0)
    states = loaded.observations
    np.testing.assert_equal(
        {urllib.parse.unquote(key): part for key, part in states.items()} if isinstance(states, dict) else states,
        episode.states,
    )
    assert np.array_equal(loaded.actions, episode.actions)
