"""Settings that SB3 would ignore or fail on: each acts, or is refused with advice that works."""

import re
import sys

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from support import cli, client, plan, refusal, same_weights, tiny, train

import gr_runner
from gr_runner.agents.checks.memory import saved_bytes
from gr_runner.agents.training.compact_buffer import CompactBuffer

P = "algorithm.params."
SAC, HER = tiny("gym", "sac"), tiny("point_maze_obstacles", "sac")


REFUSED = [
    ([*HER, f"{P}n_steps=3"], "HER relabels single steps"),
    ([*HER, f"{P}n_steps=3", "train.her.strategy=null"], "Dict observations"),
    ([*HER, f"{P}optimize_memory_usage=true"], "neither Dict observations"),
    ([*HER, f"{P}buffer_size=5"], "too small for HER"),
    ([*SAC, f"{P}train_freq=[1,episode]", "train.n_envs=2"], "episodes of one environment"),
    ([*SAC, f"{P}policy_kwargs.net_arch=[7500,7500]"], "limit of 2.0 GiB"),
    ([*tiny("gym", "ppo"), "env.id=CartPole-v1", f"{P}use_sde=true"], "continuous actions"),
]


@pytest.mark.parametrize(("overrides", "reason"), REFUSED)
def test_a_setting_that_cannot_act_is_refused_by_the_plan(overrides, reason):
    assert reason in refusal(*overrides)


@pytest.mark.slow
@pytest.mark.parametrize(("overrides", "reason"), REFUSED)
def test_a_refusal_gives_its_reason_and_advice_that_trains(overrides, reason, tmp_path):
    message = refusal(*overrides)
    advice = re.search(r"(?:[Ss]et|Use|as in) ([\w.]+=[\w\[\],]*[\w\]])", message)[1]
    assert reason in message and train(tmp_path, *overrides, advice).timesteps >= 32


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        (f"{P}policy_kwargs.net_arc=[8]", "Did you mean 'net_arch'"),
        (f"{P}policy_kwargs.activation_fn=Rellu", "Did you mean 'ReLU'"),
        (f"{P}policy=MlpPolcy", "Did you mean 'MlpPolicy'"),
        (f"{P}policy_kwargs.net_arch=[8,0]", "list the layers' widths"),
        (f"{P}policy_kwargs.n_critics=0", "greater than 0"),
        (f"{P}policy_kwargs.normalize_images=flase", "true or false"),
        (f"{P}policy_kwargs.use_sde=true", "set by the algorithm"),
        (f"{P}action_noise.std=-1", "type: normal"),
        (f"{P}train_freq=[1,epoch]", "[1,episode]"),
        (f"{P}batch_size=10000000000000", f"Lower {P}batch_size"),
    ],
)
def test_malformed_parameters_are_refused_before_any_training(override, expected):
    assert expected in refusal(*SAC, override)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([*SAC, f"{P}policy_kwargs.optimizer_kwargs.momentum=0.5"], "keyword argument 'momentum'"),
        ([*SAC, f"{P}policy=CnnPolicy"], "NatureCNN only with images"),
        ([*SAC, f"{P}policy=MultiInputPolicy"], "MultiInputPolicy"),
        ([*tiny("gym", "ppo"), f"{P}batch_size=1"], "must be greater than 1"),
        ([*tiny("gym", "ppo"), f"{P}rollout_buffer_kwargs.scale=2"], "keyword argument 'scale'"),
    ],
)
def test_what_sb3_itself_refuses_is_a_config_error(overrides, expected, tmp_path):
    with pytest.raises(gr_runner.UserError, match=expected):
        train(tmp_path, *overrides)


def test_dynamics_models_that_cannot_fit_in_memory_are_refused():
    curious = [*tiny("point_maze_obstacles", "ppo"), "curiosity=forward"]
    assert "Lower dynamics.hidden" in refusal(*curious, "dynamics.hidden=[1000000,1000000]")


@pytest.mark.slow
def test_a_huge_network_is_refused_without_importing_torch():
    code = "import sys, support; support.refusal(sys.argv[1]); print('torch' in sys.modules)"
    assert cli(f"{P}policy_kwargs.net_arch=[20000,20000]", command=[sys.executable, "-c", code]) == (0, "False\n")


@pytest.mark.parametrize("name", ["SAC", "TD3", "DDPG", "PPO", "A2C", "DQN"])
def test_the_estimate_of_a_models_file_is_a_close_lower_bound(name, tmp_path):
    arguments = {"net_arch": [300, 200, 100]}
    quick = {"n_steps": 64} if name in ("PPO", "A2C") else {"buffer_size": 64, "learning_starts": 60}
    env_id = "CartPole-v1" if name == "DQN" else "Pendulum-v1"
    model = getattr(sb3, name)("MlpPolicy", env_id, policy_kwargs=dict(arguments), **quick)
    model.learn(64).save(tmp_path / "model.zip")
    estimate = saved_bytes(name, arguments, model.observation_space, model.action_space)
    assert 0.9 < estimate / (tmp_path / "model.zip").stat().st_size <= 1


@pytest.mark.slow
def test_n_step_returns_and_episodic_updates_act_where_sb3_has_them(tmp_path):
    plain = train(tmp_path, *SAC, "train.fast=false")
    for change in (f"{P}n_steps=3", f"{P}train_freq=[1,episode]"):
        assert not same_weights(plain, train(tmp_path, *SAC, "train.fast=false", change))


def test_saving_memory_trains_and_never_takes_a_time_limit_for_an_end(tmp_path):
    assert "train/critic_loss" in train(tmp_path, *SAC, f"{P}optimize_memory_usage=true").curve()[-1][1]

    space = gym.spaces.Box(0, 1000, (1,))
    buffer = CompactBuffer(10, space, space, "cpu", optimize_memory_usage=True)
    for episode in range(5):  # Of three steps. The odd ones end truly, and the even ones by a time limit.
        for step in range(3):
            state, is_last = np.array([[10.0 * episode + step]]), step == 2
            info = {"TimeLimit.truncated": is_last and episode % 2 == 0}
            buffer.add(state, state + 1, state, state[0], np.array([is_last]), [info])
    batch = buffer.sample(500)
    going_on = batch.dones == 0
    assert (batch.next_observations == batch.observations + 1)[going_on].all()
    assert (batch.actions == batch.observations).all() and (batch.rewards == batch.observations).all()
    assert set(batch.observations[going_on].tolist()) == {20, 21, 30, 31, 40, 41}
    assert set(batch.observations[~going_on].tolist()) == {32}


def test_a_subclass_that_takes_kwargs_trains_as_its_base_does(tmp_path):
    stock, own = [*HER, "train.fast=false"], "algorithm._target_=training_plugins.PassingSac"
    assert same_weights(train(tmp_path, *stock), train(tmp_path, *stock, own, f"{P}bonus=1"))
    assert "should lie between" in refusal(*stock, own, f"{P}gamma=7")
    with pytest.raises(gr_runner.UserError, match="bonsu"):
        train(tmp_path, *stock, own, f"{P}bonsu=1")


@pytest.mark.slow
def test_a_subclass_keeps_the_buffer_size_that_it_chooses(tmp_path):
    small = train(tmp_path, *SAC, "algorithm._target_=training_plugins.SmallSac")
    assert same_weights(small, train(tmp_path, *SAC, "train.fast=false", f"{P}buffer_size=25"))


@pytest.mark.parametrize("base", [pytest.param(SAC, marks=pytest.mark.slow), HER])
def test_a_callbacks_checkpoint_has_the_statistics_of_its_moment(base, tmp_path):
    callback = "_target_:stable_baselines3.common.callbacks.CheckpointCallback,save_vecnormalize:true"
    saving = f"train.callbacks=[{{{callback},save_freq:32,save_path:'{tmp_path}/saved'}}]"
    overrides = [*base, "train.normalize.observations=true", saving]
    final = gr_runner.load_agent(train(tmp_path, *overrides).path).inputs.normalization
    loaded = gr_runner.load_agent(tmp_path / "saved/rl_model_32_steps.zip").inputs.normalization
    path = tmp_path / "saved/rl_model_vecnormalize_32_steps.pkl"
    stock = VecNormalize.load(path, DummyVecEnv([plan(*base).domain.make]))
    assert type(stock) is VecNormalize and b"gr_runner" not in path.read_bytes()
    for key, mean in final.mean.items():
        moments = stock.obs_rms[key] if key else stock.obs_rms
        assert np.abs(mean).max() > 0.01
        np.testing.assert_array_equal([loaded.mean[key], loaded.var[key]], [mean, final.var[key]])
        np.testing.assert_array_equal([moments.mean, moments.var], [mean, final.var[key]])


def test_statistics_that_the_first_release_saved_blank_are_recovered(tmp_path):
    from gr_runner.agents.training.normalizer import Normalizer

    normalizer = Normalizer(DummyVecEnv([lambda: gym.make("Pendulum-v1")]), True, False)
    sb3.PPO("MlpPolicy", normalizer, n_steps=64, n_epochs=1, seed=0).learn(64).save(tmp_path / "agent.zip")
    normalizer.obs_rms.mean, normalizer.obs_rms.var = np.zeros(3), np.ones(3)
    VecNormalize.save(normalizer, tmp_path / "vecnormalize.pkl")
    loaded = gr_runner.load_agent(tmp_path / "agent.zip").inputs.normalization
    np.testing.assert_array_equal([loaded.mean[""], loaded.var[""]], [normalizer.moments.mean, normalizer.moments.var])


def test_what_a_callback_logs_reaches_the_curve_and_mlflow(run, root, capsys):
    logging = "train.callbacks=[{_target_:training_plugins.Logs}]"
    result = run(*SAC, logging, "train.eval.every=16", "rollout.episodes=1")
    (_, first), (_, second) = result.models[0].curve()
    assert (first["custom/x"], second["custom/x"], second["custom/mean"]) == (16, 32, 24.5)
    assert first["once"] == 7 and "once" not in second
    assert first["callback/eval/success_rate"] == 1 and "eval/success_rate" not in first
    assert "train/note" in "".join(capsys.readouterr())
    history = client(root).get_metric_history(result.mlflow_run_id, "custom/x")
    assert sorted((point.step, point.value) for point in history) == [(16, 16), (32, 32)]


def test_an_idle_key_is_refused_in_a_run_and_accepted_in_a_file(run, tmp_path):
    key, pendulum = "train.normalize.clip_rewards", ["env=gym", "env.id=Pendulum-v1", "dry_run=true"]
    with pytest.raises(gr_runner.UserError, match=f"{key} has no effect .* train.normalize.rewards=true"):
        run(*pendulum, f"{key}=3")
    assert run(*pendulum, f"{key}=3", "train.normalize.rewards=true").status == "dry_run"

    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text("# @package _global_\ntrain: {normalize: {clip_rewards: 3}}\n")
    assert run(*pendulum, "experiment=mine", config_dir=tmp_path).status == "dry_run"


@pytest.mark.slow
def test_a_sweep_is_only_warned_of_an_idle_key(tmp_path):
    key, pendulum = "train.normalize.clip_rewards", ["env=gym", "env.id=Pendulum-v1", "dry_run=true"]
    code, output = cli("-m", *pendulum, f"{key}=3", "train.normalize.rewards=true,false", f"output_root={tmp_path}")
    assert code == 0 and f"In some jobs of this sweep, {key} has no effect" in output
