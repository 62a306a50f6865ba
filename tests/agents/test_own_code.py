"""An edit to the user's own code is a cache miss, and the first release's entries stay usable until there is one."""

import dataclasses
import importlib
import os
import shutil
import sys
import time

import pytest
from support import EXAMPLES, plan, same_weights, tiny

import gr_runner
from gr_runner.agents.store.claims import CLAIM_FILE

WRAPPER = """
import gymnasium as gym
from own_scale import SCALE

class Scaled(gym.RewardWrapper):
    def reward(self, reward):
        return SCALE * reward
"""
NOISE = """
from gr_runner.rollout.noise import Gaussian

class Mine(Gaussian):
    pass
"""


class Project:
    def __init__(self, folder):
        self.folder, self.root = folder, folder / "outputs"
        self.overrides = [*tiny("gym", "ppo"), "env.wrappers=[own_wrapper.Scaled]", f"output_root={self.root}"]
        self.write("own_wrapper", WRAPPER)
        self.write("own_scale", "SCALE = 1")

    def write(self, module, text):
        (self.folder / f"{module}.py").write_text(text)
        self.restart()

    def restart(self):
        for name in ("own_wrapper", "own_scale", "own_noise"):
            sys.modules.pop(name, None)
        importlib.invalidate_caches()

    def plan(self, *overrides):
        return plan(*self.overrides, *overrides, config_dir=self.folder)

    def model(self, *overrides):
        checked = self.plan(*overrides)
        return checked.cache.obtain(checked.all_specs())[0]

    def first_releases_model(self):
        checked = self.plan()
        record = checked.cache.obtain([dataclasses.replace(checked.all_specs()[0], adopts=True)])[0]
        (record.path / CLAIM_FILE).unlink()
        return record


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    project = Project(tmp_path)
    yield project
    project.restart()


def test_without_own_code_the_key_is_the_first_releases():
    spec = plan().all_specs()[0]
    assert "own_code" not in spec.identity() and spec.key == spec.key_without_code


def test_an_edit_to_an_imported_module_trains_anew_and_undoing_it_finds_the_old_model(project):
    first = project.model()
    project.write("own_noise", "# No part of the training.")
    assert project.model().source == "cache"
    project.write("own_scale", "SCALE = -1")
    edited = project.model()
    assert edited.source == "trained" and not same_weights(first, edited)
    project.write("own_scale", "SCALE = 1")
    assert (project.model().key, project.model().source) == (first.key, "cache")


@pytest.mark.parametrize(
    "override",
    [
        "env.id=training_plugins:Screen-v0",
        "algorithm._target_=training_plugins.PassingSac",
        "algorithm.params.policy_kwargs.features_extractor_class=training_plugins.Anything",
        "train.callbacks=[{_target_:training_plugins.Logs}]",
    ],
)
@pytest.mark.slow
def test_each_place_that_names_own_code_enters_the_key(override):
    spec = plan(*tiny("gym", "sac"), override).all_specs()[0]
    assert [source.name for source in spec.own_sources] == ["training_plugins.py"]
    assert spec.key != spec.key_without_code


def test_an_entry_of_the_first_release_serves_until_an_edit(project, capsys):
    old = project.first_releases_model()
    assert project.plan().actor_keys == [old.key] and not (old.path / CLAIM_FILE).exists()
    for _ in range(2):
        assert (project.model().key, project.model().source) == (old.key, "cache")
    assert (old.path / CLAIM_FILE).is_file() and "may have changed" not in "".join(capsys.readouterr())
    project.write("own_scale", "SCALE = -1")
    edited = project.model()
    assert edited.source == "trained" and edited.key != old.key


@pytest.mark.slow
def test_adopting_an_entry_that_is_older_than_the_code_warns_once(project, capsys):
    old = project.first_releases_model()
    os.utime(project.folder / "own_scale.py", (time.time() + 60,) * 2)
    assert project.model().key == project.model().key == old.key
    assert "".join(capsys.readouterr()).count("own_scale.py may have changed") == 1


@pytest.mark.slow
def test_two_versions_of_the_code_never_share_an_entry(project):
    old, planned = project.first_releases_model(), project.plan()
    project.write("own_scale", "SCALE = -1")
    assert project.model().key == old.key
    with pytest.raises(gr_runner.UserError, match="Another version of your code"):
        planned.cache.obtain(planned.all_specs())
    (old.path / CLAIM_FILE).write_text("{")
    assert project.plan().actor_keys != [old.key]


def test_a_recognizer_may_not_use_the_first_releases_model_of_the_actor(tmp_path):
    checked = plan("env=puck", "recognizer=draco", f"output_root={tmp_path}", config_dir=EXAMPLES)
    recognizer, spec = checked.recognition.build(), checked.recognizer_specs[0]
    context = dataclasses.replace(checked.recognition.context(), actor_keys=frozenset([spec.key_without_code]))
    with pytest.raises(gr_runner.UserError, match="the actor's own model"):
        recognizer.models(context, checked.goals)


@pytest.mark.slow
def test_gramls_metric_is_learned_anew_after_an_edit_to_the_noise(project):
    def metrics():
        overrides = ["recognizer=graml", "noise=gaussian", "noise._target_=own_noise.Mine"]
        overrides += ["env=puck", "recognizer.pairs=64", "recognizer.base_goals=3", "recognizer.base_episodes=2"]
        gr_runner.run([*overrides, "video.episodes=0", f"output_root={project.root}"], project.folder)
        return len(list(project.root.glob("models/*/metric.pt"))), len(list(project.root.glob("models/*/model.zip")))

    shutil.copytree(EXAMPLES, project.folder, dirs_exist_ok=True)
    project.write("own_noise", NOISE)
    _, agents = metrics()
    assert metrics() == (1, agents)
    project.write("own_noise", NOISE + "# Edited.")
    assert metrics() == (2, agents)
