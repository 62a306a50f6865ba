"""Which trainer a PPO gets, and that a stored one keeps its trainer."""

import dataclasses
import json
import shutil

import pytest
from support import plan, tiny, train

import gr_runner
from gr_runner.agents.cache import ModelCache
from gr_runner.cli.main import main
from gr_runner.storage.record import config_digest, read_record

P = "algorithm.params."
STOCK = "train.fast_ppo=false"
PENDULUM = tiny("gym", "ppo")
MAZE = [*tiny("point_maze_obstacles", "ppo"), "rollout.require_success=false", "rollout.episodes=1"]
DRACO = ["recognizer=draco", "recognizer.agent.algorithm=ppo", "recognizer.agent.train.timesteps=16"]
DRACO += ["recognizer.agent.params.n_steps=2", "recognizer.agent.params.batch_size=16"]
DRACO += ["recognizer.agent.train.eval.episodes=1", "recognizer.agent.train.eval.max_steps=3"]
AGENTS_STOCK = "recognizer.agent.train.fast_ppo=false"
FIRST_RELEASE = {"torch": "2.13.0+cpu"}


def as_stock(spec):
    settings = spec.learning.train.model_copy(update={"fast_ppo": False})
    return dataclasses.replace(spec, learning=spec.learning.model_copy(update={"train": settings}))


def test_a_stock_ppo_keeps_the_key_of_the_first_release():
    spec = dataclasses.replace(plan("algorithm=ppo").all_specs()[0], versions=FIRST_RELEASE)
    assert as_stock(spec).key == "30aff0d2e76777be" != spec.key
    for change in ({"device": "cuda"}, {"processes": 2}):
        elsewhere = dataclasses.replace(spec, **change)
        assert elsewhere.key == as_stock(elsewhere).key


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
def test_what_it_does_not_cover_has_the_key_of_stock_sb3(override, reason, tmp_path, capsys):
    spec = plan(*PENDULUM, override).all_specs()[0]
    assert not spec.is_fast_ppo and spec.key == as_stock(spec).key
    if reason:
        ModelCache(tmp_path).obtain([spec])
        assert f"the fast one does not cover {reason}" in capsys.readouterr().out


@pytest.mark.parametrize(("activation", "fast"), [("ELU", False), ("ReLU", True)])
def test_a_childs_trainer_follows_its_parents_network(activation, fast, tmp_path):
    parent = train(tmp_path, *PENDULUM, f"{P}policy_kwargs.activation_fn={activation}")
    child = plan(*PENDULUM, f"train.init_from={parent.path}")
    assert child.all_specs()[0].is_fast_ppo is fast


def trainers(folder):
    config = read_record(folder)["config"]
    return config["train"]["fast_ppo"], config["recognizer"]["agent"]["train"].get("fast_ppo", False)


def forget_the_key(path):
    """As the first release wrote it."""

    def without(section):
        return {name: value for name, value in section.items() if name != "fast_ppo"}

    path.write_text(json.dumps(json.loads(path.read_text(), object_hook=without)))


@pytest.mark.slow
def test_a_stored_run_is_reproduced_with_the_trainer_that_made_it(run, tmp_path):
    store = f"output_root={tmp_path}"
    job = [*MAZE, *DRACO, "observe.fractions=[1]", "observe.modes=[prefix]", store]
    old = run(*job, STOCK, AGENTS_STOCK)
    forget_the_key(old.directory / "record.json")

    new = run(*job)
    assert (trainers(old.directory), trainers(new.directory)) == ((False, False), (True, True))
    assert main(["reproduce", str(old.directory)]) == 0
    assert plan(*job).actor_keys == [new.models[0].key] != [old.models[0].key]  # The cache holds both.
    shutil.rmtree(new.models[0].path)
    assert main(["reproduce", str(new.directory)]) == 0


def test_the_switch_is_no_part_of_a_config_that_has_no_ppo():
    digests = {
        config_digest(plan("env=minigrid_lava", "recognizer=graql", *flags).job.values)
        for flags in ([], [STOCK, AGENTS_STOCK])
    }
    assert len(digests) == 1


@pytest.mark.parametrize("stock", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_saved_recognizer_keeps_its_agents(stock, tmp_path, capsys):
    settings = [*DRACO, "rollout.require_success=false", f"output_root={tmp_path}"]
    if stock:
        settings.append(AGENTS_STOCK)
    gr_runner.load_recognizer(settings).save(tmp_path / "saved")
    path = tmp_path / "saved/recognizer.json"
    assert json.loads(path.read_text())["recognizer"]["agent"]["train"]["fast_ppo"] is not stock
    if stock:
        forget_the_key(path)
    assert capsys.readouterr().out.count("Training ppo") == 1
    gr_runner.load_recognizer(tmp_path / "saved")
    assert "Training" not in capsys.readouterr().out
