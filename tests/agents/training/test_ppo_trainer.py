"""Which trainer a PPO gets, and that its key and its record say so."""

import dataclasses
import json
import shutil

import pytest
from support import plan, tiny, train

import gr_runner
from gr_runner.agents.cache import ModelCache
from gr_runner.cli import main
from gr_runner.records.record import read_record

P = "algorithm.params."
STOCK = "train.fast_ppo=false"
PENDULUM = tiny("gym", "ppo")
MAZE = [*tiny("point_maze_obstacles", "ppo"), "rollout.require_success=false", "rollout.episodes=1"]
DRACO = ["recognizer=draco", "recognizer.agent.algorithm=ppo", "recognizer.agent.train.timesteps=16"]
DRACO += ["recognizer.agent.params.n_steps=2", "recognizer.agent.params.batch_size=16"]
DRACO += ["recognizer.agent.train.eval.episodes=1", "recognizer.agent.train.eval.max_steps=3"]
AGENTS_STOCK = "recognizer.agent.train.fast_ppo=false"
FIRST_RELEASE = {"torch": "2.13.0+cpu"}


def test_a_stock_ppo_keeps_the_key_of_the_first_release():
    spec = dataclasses.replace(plan("algorithm=ppo").all_specs()[0], versions=FIRST_RELEASE)
    assert spec.with_stock_ppo().key == "30aff0d2e76777be" != spec.key
    for change in ({"device": "cuda"}, {"processes": 2}):
        elsewhere = dataclasses.replace(spec, **change)
        assert elsewhere.key == elsewhere.with_stock_ppo().key


@pytest.mark.parametrize(
    ("override", "reason"),
    [
        (f"{P}use_sde=true", "gSDE"),
        (f"{P}policy_kwargs.activation_fn=ELU", "activations other"),
        (f"{P}policy_kwargs.optimizer_class=RMSprop", "optimisers other"),
        (f"{P}policy_kwargs.optimizer_kwargs.weight_decay=0.1", "optimisers other"),
        (f"{P}rollout_buffer_class=training_plugins.ScaledRollouts", "a custom rollout buffer"),
        ("env.id=FrozenLake-v1", "images, discrete observations"),
        ("algorithm._target_=training_plugins.PassingPpo", None),
        ("train.fast=false", None),
    ],
)
def test_what_it_does_not_cover_is_stock_in_key_and_record(override, reason, tmp_path, capsys):
    planned = plan(*PENDULUM, override)
    spec = planned.all_specs()[0]
    assert planned.job.values["train"]["fast_ppo"] is False and spec.key == spec.with_stock_ppo().key
    if reason:
        ModelCache(tmp_path).obtain([spec])
        assert f"the fast one does not cover {reason}" in capsys.readouterr().out


@pytest.mark.parametrize(("activation", "fast"), [("ELU", False), ("ReLU", True)])
def test_a_childs_trainer_follows_its_parents_network(activation, fast, tmp_path):
    parent = train(tmp_path, *PENDULUM, f"{P}policy_kwargs.activation_fn={activation}")
    child = plan(*PENDULUM, f"train.init_from={parent.path}")
    assert child.job.values["train"]["fast_ppo"] is child.all_specs()[0].is_fast_ppo is fast


def trainers(folder):
    config = read_record(folder)["config"]
    return config["train"]["fast_ppo"], config["recognizer"]["agent"]["train"].get("fast_ppo", False)


def forget_the_key(path):
    """As the first release wrote it."""

    def without(section):
        return {name: value for name, value in section.items() if name != "fast_ppo"}

    path.write_text(json.dumps(json.loads(path.read_text(), object_hook=without)))


@pytest.mark.slow
def test_stored_stock_agents_and_runs_go_on_serving(run, tmp_path):
    store = f"output_root={tmp_path}"
    job = [*MAZE, *DRACO, "observe.fractions=[1]", "observe.modes=[prefix]", store]
    old = run(*job, STOCK, AGENTS_STOCK)
    forget_the_key(old.directory / "record.json")

    again = plan(*job)
    assert again.actor_keys == [old.models[0].key] and all(again.cache.has(spec.key) for spec in again.all_specs())
    assert sum("goes on with" in warning for warning in again.warnings) == 2

    shutil.rmtree(tmp_path / "models")
    assert plan(*job, "video.episodes=0", "skip_finished=true").finished_in() == old.directory
    new = run(*job)
    assert (trainers(old.directory), trainers(new.directory)) == ((False, False), (True, True))
    assert main(["reproduce", str(old.directory)]) == 0
    assert plan(*job).actor_keys == [new.models[0].key] != [old.models[0].key]  # The cache holds both.
    shutil.rmtree(new.models[0].path)
    assert main(["reproduce", str(new.directory)]) == 0


def test_a_killed_stock_training_is_resumed(tmp_path):
    job = [*PENDULUM, "train.eval.every=16", "train.checkpoint_seconds=0", f"output_root={tmp_path}"]

    def interrupt(spec, curve):
        if curve[-1][0] == 32:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ModelCache(tmp_path).obtain(plan(*job, STOCK).all_specs(), interrupt)
    assert train(tmp_path, *job).source == "resumed"
    assert train(tmp_path, *job, "train.fast_ppo=true").source == "trained"


@pytest.mark.parametrize("stock", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_saved_recognizer_keeps_its_agents(stock, tmp_path, capsys):
    settings = [*DRACO, f"output_root={tmp_path}"]
    if stock:
        gr_runner.load_recognizer([*settings, AGENTS_STOCK])
    gr_runner.load_recognizer(settings).save(tmp_path / "saved")
    path = tmp_path / "saved/recognizer.json"
    assert json.loads(path.read_text())["recognizer"]["agent"]["train"]["fast_ppo"] is not stock
    if stock:
        forget_the_key(path)
    assert capsys.readouterr().out.count("Training ppo") == 1
    gr_runner.load_recognizer(tmp_path / "saved")
    assert "Training" not in capsys.readouterr().out
