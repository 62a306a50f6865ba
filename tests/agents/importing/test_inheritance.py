"""`train.init_from`: the child trains as its parent did, but for what its own config says."""

import inspect

import numpy as np
import pytest
import stable_baselines3 as sb3
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise
from support import REPOSITORY, TESTS, plan, refusal, tiny, train

from gr_runner.agents.importing import inheritance
from gr_runner.agents.importing.archive import Archive
from gr_runner.agents.training import sb3_learner
from gr_runner.cli.main import main
from gr_runner.experiments.runs.checks.typed_keys import TypedKeys

P = "algorithm.params."
ZOO = REPOSITORY.parent / "shared" / "zoo-agents"
PENDULUM = ["env=gym", "env.id=Pendulum-v1", "train.eval.episodes=1", "env.max_steps=12"]


@pytest.fixture
def built(monkeypatch):
    """The SB3 models that trainings build."""
    models, build = [], sb3_learner.build_model
    monkeypatch.setattr(sb3_learner, "build_model", lambda *given: models.append(build(*given)) or models[-1])
    return models


def child_of(path, algorithm, steps=32):
    return [*PENDULUM, f"algorithm={algorithm}", f"train.init_from={path}", f"train.timesteps={steps}"]


def test_the_rate_of_updates_is_inherited_whole(tmp_path, built):
    parent = train(tmp_path, *tiny("gym", "sac"), f"{P}train_freq=8", f"{P}gradient_steps=8", f"{P}target_entropy=-7")
    train(tmp_path, *child_of(parent.path, "sac", 64))
    # Of eight rollouts, the first two end before learning_starts=20.
    assert (built[-1]._n_updates, built[-1].train_freq.frequency, built[-1].target_entropy) == (48, 8, -7)


def test_a_child_has_the_buffer_that_its_parent_asked_for(tmp_path, built):
    idle = [f"{P}gradient_steps=0"]
    short = train(tmp_path, *tiny("gym", "sac"))
    assert built[-1].buffer_size < 100
    train(tmp_path, *child_of(short.path, "sac", 300), *idle)
    assert built[-1].replay_buffer.size() == 300

    limited = train(tmp_path, *tiny("gym", "sac"), f"{P}buffer_size=150")
    train(tmp_path, *child_of(limited.path, "sac", 300), *idle)
    assert built[-1].replay_buffer.size() == 150


SHARED = {"gamma": 0.5, "learning_rate": 0.01}
REPLAY = {**SHARED, "buffer_size": 30, "learning_starts": 9, "batch_size": 5, "tau": 0.3, "gradient_steps": 2}
ROLLOUTS = {**SHARED, "n_steps": 8, "gae_lambda": 0.4, "ent_coef": 0.2, "vf_coef": 0.1, "max_grad_norm": 3.0}
UNUSUAL = {
    "sac": {**REPLAY, "train_freq": (1, "episode"), "n_steps": 2, "target_entropy": -4.0, "ent_coef": 0.3},
    "td3": {**REPLAY, "train_freq": 3, "policy_delay": 4, "target_policy_noise": 0.7, "target_noise_clip": 0.1},
    "ppo": {**ROLLOUTS, "batch_size": 4, "n_epochs": 2, "clip_range": 0.07, "clip_range_vf": 0.6, "target_kl": 0.9},
    "a2c": {**ROLLOUTS, "normalize_advantage": True, "use_rms_prop": False},
}


@pytest.mark.parametrize("algorithm", UNUSUAL)
def test_every_argument_of_a_foreign_parent_is_inherited(algorithm, tmp_path, built):
    kind = getattr(sb3, algorithm.upper())
    parent = kind("MlpPolicy", "Pendulum-v1", policy_kwargs={"net_arch": [4]}, **UNUSUAL[algorithm])
    parent.save(tmp_path / "parent.zip")
    train(tmp_path, *child_of(tmp_path / "parent.zip", algorithm))

    def arguments(model):
        names = set(inspect.signature(kind).parameters) & set(vars(model))
        names -= {"env", "policy", "seed", "action_noise", "replay_buffer_class", "policy_kwargs", "_init_setup_model"}
        values = {name: vars(model)[name] for name in names}
        return {name: value(1.0) if name.startswith("clip_range") else value for name, value in values.items()}

    assert arguments(built[-1]) == arguments(parent)
    assert type((built[-1].policy if algorithm in ("ppo", "a2c") else built[-1].actor).optimizer).__name__ == "Adam"


@pytest.mark.slow
def test_schedules_and_noise_are_inherited(tmp_path, built):
    parent = train(tmp_path, *tiny("gym", "ppo"), f"{P}clip_range=lin_0.4", f"{P}learning_rate=lin_0.02")
    train(tmp_path, *child_of(parent.path, "ppo"))
    assert (built[-1].clip_range(0.5), built[-1].lr_schedule(0.5)) == pytest.approx((0.2, 0.01))

    noise = OrnsteinUhlenbeckActionNoise(np.zeros(1), np.full(1, 0.4))
    sb3.SAC("MlpPolicy", "Pendulum-v1", action_noise=noise, **REPLAY).save(tmp_path / "noisy.zip")
    train(tmp_path, *child_of(tmp_path / "noisy.zip", "sac"))
    assert repr(built[-1].action_noise) == repr(noise)


@pytest.mark.slow
def test_the_childs_own_keys_win_and_what_is_not_inherited_is_said(tmp_path, capsys):
    noise = OrnsteinUhlenbeckActionNoise(np.zeros(1), np.full(1, 0.4))
    sb3.TD3("MlpPolicy", "Pendulum-v1", action_noise=noise, **REPLAY).save(tmp_path / "td3.zip")
    child = child_of(tmp_path / "td3.zip", "td3")
    checked = plan(*child, f"{P}gamma=0.7", f"{P}policy_kwargs.net_arch=[9]")
    TypedKeys().add(checked).refuse_idle()
    said = "".join(capsys.readouterr())
    assert (checked.all_specs()[0].params["gamma"], checked.all_specs()[0].params["tau"]) == (0.7, 0.3)
    assert f"add '~{P}action_noise'" in said and f"not used: {P}policy_kwargs.net_arch" in said and "gamma" not in said
    followed = plan(*child, f"~{P}action_noise").all_specs()[0]
    assert followed.params["action_noise"] == {"type": "ornstein-uhlenbeck", "std": 0.4}

    sb3.PPO("MlpPolicy", "Pendulum-v1", clip_range=lambda left: left**2).save(tmp_path / "ppo.zip")
    TypedKeys().add(plan(*child_of(tmp_path / "ppo.zip", "ppo"))).refuse_idle()
    assert "clip_range is saved as code" in "".join(capsys.readouterr())


def test_an_inherited_setting_that_cannot_act_is_refused(tmp_path):
    sb3.SAC("MlpPolicy", "Pendulum-v1", train_freq=(1, "episode"), **REPLAY).save(tmp_path / "parent.zip")
    assert "train.n_envs=1" in refusal(*child_of(tmp_path / "parent.zip", "sac"), "train.n_envs=2")


def keyed_params(*overrides):
    return plan(*overrides).all_specs()[-1].identity().get("inherited")


def test_only_a_child_whose_weights_differ_from_those_of_release_0_1_has_a_new_key(tmp_path):
    usual = train(tmp_path, *tiny("gym", "sac"))
    assert keyed_params(*child_of(usual.path, "sac")) is None
    assert keyed_params(*child_of(usual.path, "sac", 300)) == {"buffer_size": 1_000_000}
    bursts = train(tmp_path, *tiny("gym", "sac"), f"{P}train_freq=8")
    assert keyed_params(*child_of(bursts.path, "sac")) == {"train_freq": 8}
    assert keyed_params(*child_of(bursts.path, "sac"), f"{P}train_freq=8") is None


@pytest.mark.slow
def test_aura_keeps_its_keys_unless_it_tunes_for_longer_than_its_base_trained():
    def tuned(*overrides):
        specs = plan("recognizer=aura", "recognizer.region=0.1", *overrides).recognizer_specs
        return next(spec.identity() for spec in specs if spec.parent)

    assert "inherited" not in tuned()
    assert tuned("recognizer.agent.train.timesteps=500")["inherited"] == {"buffer_size": 1_000_000}


def test_a_child_of_release_0_1_serves_its_stored_run_and_no_new_one(run, tmp_path, monkeypatch, capsys):
    parent = train(tmp_path, *tiny("gym", "sac"), f"{P}train_freq=8")
    child = [*child_of(parent.path, "sac"), "rollout.episodes=1", f"output_root={tmp_path}"]
    with monkeypatch.context() as release_0_1:
        release_0_1.setattr(inheritance, "changed_since_0_1", lambda *given: {})
        old = run(*child)
    capsys.readouterr()

    assert main(["reproduce", str(old.directory)]) == 0
    assert "Training" not in "".join(capsys.readouterr())
    (new,) = run(*child).models
    assert new.source == "trained" and new.key != old.models[0].key


def test_a_parent_from_the_first_release_lends_what_it_was_asked_for():
    from gr_runner.agents.importing.hyperparameters import SavedHyperparameters
    from gr_runner.agents.importing.layouts import ModelChoice, find

    files = find(TESTS / "fixtures/v1/models/cd0713e95e909f8a", ModelChoice())
    saved = SavedHyperparameters(files, Archive(files.weights, False))
    asked = files.manifest["spec"]["algorithm"]["params"]
    del asked["policy_kwargs"]
    asked.pop("learning_starts", None)
    assert {name: saved.values[name] for name in asked} == asked and not saved.unreadable


@pytest.mark.skipif(not ZOO.is_dir(), reason=f"the RL Zoo's published agents are not in {ZOO}")
@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("ppo/CartPole-v1_1", {"clip_range": "lin_0.2", "learning_rate": "lin_0.001", "n_epochs": 20}),
        ("dqn/CartPole-v1_1", {"train_freq": 256, "gradient_steps": 128, "exploration_final_eps": 0.04}),
    ],
)
@pytest.mark.slow
def test_published_agents_lend_the_values_of_their_configs(folder, expected):
    algorithm = folder.partition("/")[0]
    spec = plan("env=gym", "env.id=CartPole-v1", f"algorithm={algorithm}", f"train.init_from={ZOO / folder}")
    assert {name: spec.all_specs()[0].params[name] for name in expected} == expected
