"""An edit to the user's own code is a cache miss, and so is one to a file that this code reads."""

import dataclasses
import importlib
import shutil
import sys

import pytest
from support import EXAMPLES, plan, same_weights, tiny

import gr_runner

WRAPPER = """
import gymnasium as gym
from own_scale import SCALE

class Scaled(gym.RewardWrapper):
    def reward(self, reward):
        return SCALE * reward
"""
NOISE = """
from gr_runner.actors.noise import Gaussian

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
        for name in ("own_wrapper", "own_scale", "own_noise", "own_network"):
            sys.modules.pop(name, None)
        importlib.invalidate_caches()

    def plan(self, *overrides):
        return plan(*self.overrides, *overrides, config_dir=self.folder)

    def model(self, *overrides):
        checked = self.plan(*overrides)
        return checked.cache.obtain(checked.all_specs())[0]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    project = Project(tmp_path)
    yield project
    project.restart()


def test_without_own_code_the_key_is_the_first_releases():
    spec = plan().all_specs()[0]
    assert "own_code" not in spec.identity() and "own_files" not in spec.identity()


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
        "algorithm.params.policy_kwargs.features_extractor_class=training_plugins.Flattening",
        "train.callbacks=[{_target_:training_plugins.Logs}]",
    ],
)
@pytest.mark.slow
def test_each_place_that_names_own_code_enters_the_key(override):
    spec = plan(*tiny("gym", "sac"), override).all_specs()[0]
    assert [source.name for source in spec.own_sources] == ["training_plugins.py"]
    assert "own_code" in spec.identity()


NETWORK_PARTS = """
import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor

class Policy(ActorCriticPolicy):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)

    def _build_mlp_extractor(self):
        super()._build_mlp_extractor()
        self.mlp_extractor.policy_net.insert(1, torch.nn.LayerNorm(8))

class Negating(FlattenExtractor):
    def forward(self, observations):
        return -super().forward(observations)

class Sine(torch.nn.Module):
    def forward(self, values):
        return values.sin()
"""


def test_a_run_acts_with_the_network_classes_that_its_config_names_and_trusts_no_pickle(project):
    project.write("own_network", NETWORK_PARTS)
    overrides = [
        *project.overrides,
        "algorithm.params.policy=own_network.Policy",
        "algorithm.params.policy_kwargs.features_extractor_class=own_network.Negating",
        "algorithm.params.policy_kwargs.activation_fn=own_network.Sine",
    ]
    result = gr_runner.run(overrides, config_dir=project.folder)
    unpickled = gr_runner.run([*overrides, "model.trust_pickle=true"], config_dir=project.folder)
    assert result.dataset_digest == unpickled.dataset_digest
    with pytest.raises(gr_runner.UserError, match="trust_pickle"):
        gr_runner.load_agent(result.models[0].path)


READING_WRAPPER = """
import functools
from pathlib import Path
import gymnasium as gym

HERE = Path(__file__).parent

def read():
    return float((HERE / "scale").with_suffix(".txt").read_text())

cached = functools.cache(read)
{at_import}

class Scaled(gym.RewardWrapper):
    steps = 0

    def __init__(self, env):
        super().__init__(env)
        {in_constructor}

    def reward(self, reward):
        self.steps += 1
        with open(HERE / "log.txt", "a+") as log:
            log.write("A step.")
        return reward * {in_step}
"""
READS = {
    "on import": {"at_import": "SCALE = read()", "in_step": "SCALE"},
    "in the constructor": {"in_constructor": "self.scale = read()", "in_step": "self.scale"},
    "once in a process": {"in_step": "cached()"},
    "late in an episode": {"in_step": "(read() if self.steps > 3 else 1)"},
    "through compiled code": {"in_step": 'float(__import__("pyarrow").OSFile(str(HERE / "scale.txt")).read())'},
}


@pytest.mark.parametrize("when", READS)
def test_an_edit_to_a_file_that_a_wrapper_reads_trains_anew_and_its_log_does_not(project, when):
    def model(scale):
        (project.folder / "scale.txt").write_text(scale)
        project.restart()
        return project.model()

    project.write("own_wrapper", READING_WRAPPER.format(**{"at_import": "", "in_constructor": "", **READS[when]}))
    first, again, edited = model("1"), model("1"), model("-1")
    assert (again.source, edited.source) == ("cache", "trained") and not same_weights(first, edited)
    assert [(each.key, each.source) for each in (model("-1"), model("1"))] == [
        (edited.key, "cache"),
        (first.key, "cache"),
    ]


def test_own_code_that_reads_no_file_adds_none_to_the_key(project):
    assert "own_files" not in project.plan().all_specs()[0].identity()
    assert project.plan().cache.files_read(project.model().key) == {}


def test_a_recognizer_may_not_use_the_model_of_the_actor(tmp_path):
    checked = plan("env=puck", "recognizer=draco", f"output_root={tmp_path}", config_dir=EXAMPLES)
    recognizer, spec = checked.recognition.build(), checked.recognizer_specs[0]
    context = dataclasses.replace(checked.recognition.context(), actor_keys=frozenset([spec.key]))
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
