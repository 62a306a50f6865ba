"""Composing gives what Hydra alone would, and leaves the Hydra of a calling program as it was."""

import logging
import os
import random
import sys

import hydra
import pytest
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobRuntime
from hydra.errors import MissingConfigException
from hydra.types import RunMode
from omegaconf import OmegaConf
from support import job_config, refusal

import gr_runner
from gr_runner.config.composing.composer import Composer
from gr_runner.config.composing.hydra_internals import resolvers_restored, separate_hydra

OVERRIDES = [
    *("env=parking", "env=minigrid_lava", "algorithm=td3", "noise=gaussian", "recognizer=bayes", "experiment=smoke"),
    *("hydra/launcher=joblib", "seed=3", "seed=4", "train.her={strategy:final}", "observe.fractions=[0.5]"),
    *("~train.eval.patience", "algorithm.params.tau=0.1", "tracking.run_name=x", "train.seed=${train.n_envs}"),
    *("hydra.job.chdir=true", "hydra.job.config.override_dirname.item_sep=_"),
    *("train.eval.patience=2", "++hydra.job.name=other"),
]


@separate_hydra()
def test_any_run_of_overrides_composes_as_in_hydra():
    composer, rng = Composer(), random.Random(0)
    deletion_last = ["train.eval.patience=2", "~train.eval.patience"]
    for typed in (deletion_last, *(rng.sample(OVERRIDES, rng.randrange(7)) for _ in range(10))):
        overrides = composer.rewrite(typed)
        ours, theirs = (
            composer.compose(overrides),
            composer.loader().load_configuration("config", overrides, RunMode.RUN),
        )
        assert OmegaConf.to_container(ours) == OmegaConf.to_container(theirs), overrides
        assert OmegaConf.is_struct(ours)
        ours.rollout.episodes, ours.env.tasks = 999, {}  # No later one may show this.


def test_an_edited_or_added_file_counts_in_the_next_command(tmp_path):
    (tmp_path / "noise").mkdir()
    for jitter in (0.25, 0.75):
        (tmp_path / "noise/mine.yaml").write_text(f"defaults: [random_optimalism, _self_]\njitter: {jitter}\n")
        assert job_config("noise=mine", config_dir=tmp_path).values["noise"]["jitter"] == jitter
    assert job_config("algorithm=a2c", config_dir=tmp_path).values["recipe"] is None
    (tmp_path / "recipe/point_maze_obstacles").mkdir(parents=True)
    (tmp_path / "recipe/point_maze_obstacles/a2c.yaml").write_text("recipe: mine\n")
    assert job_config("algorithm=a2c", config_dir=tmp_path).values["recipe"] == "mine"


@pytest.mark.parametrize("key", ["train.n_envs", "observe.fractions"])
def test_a_broken_interpolation_is_named(key):
    message = refusal(f"{key}=" + ("[${nowhere}]" if key == "observe.fractions" else "${nowhere}"))
    assert "nowhere" in message and key in message


def state_of_hydra():
    root = logging.getLogger()
    resolved = OmegaConf.create({"now": "${now:}", "unique": "${unique:}", "key": "${oc.env:MY_API_KEY}"})
    return {
        "instances": [GlobalHydra.instance().hydra, HydraConfig.get(), ConfigStore.instance()],
        "name": JobRuntime().get("name"),
        "version": hydra.version.getbase(),
        "resolved": OmegaConf.to_container(resolved, resolve=True),
        "logging": [root.level, *root.handlers],
        "folder": os.getcwd(),
        "composed": hydra.compose("config", ["+extra=empty"]),
    }


def test_a_run_inside_a_hydra_application_leaves_its_hydra_as_it_was(root, tmp_path, monkeypatch):
    (tmp_path / "extra").mkdir()
    (tmp_path / "extra/empty.yaml").write_text("")  # Hydra takes an empty file, which gr_runner refuses.
    (tmp_path / "extra/short.yml").write_text("size: 1")  # Hydra does not read this ending, and gr_runner does.
    monkeypatch.setenv("MY_API_KEY", "made-up-key-1")
    monkeypatch.setattr(sys, "argv", ["app", f"hydra.run.dir={tmp_path}/app", "hydra/job_logging=stdout"])
    overrides = ["env=minigrid_lava", "actor=planner", "rollout.episodes=1", "video.episodes=0", f"output_root={root}"]
    states = []

    @hydra.main(str(tmp_path), "config", version_base="1.2")
    def application(_):
        OmegaConf.register_new_resolver("now", lambda: "theirs", replace=True)
        OmegaConf.register_new_resolver("unique", lambda: "theirs", replace=True)
        states.append(state_of_hydra())
        assert gr_runner.run([*overrides, "hydra.job.chdir=true", "hydra.verbose=true"]).status == "finished"
        with pytest.raises(gr_runner.UserError):
            gr_runner.run(["sed=1"])
        states.append(state_of_hydra())
        with pytest.raises(MissingConfigException):
            hydra.compose("config", ["+extra=short"])

    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    monkeypatch.setattr(logging.getLogger(), "level", logging.WARNING)
    monkeypatch.setitem(ConfigStore.instance().repo, "config.yaml", None)  # So that it is removed again.
    ConfigStore.instance().store("config", {"size": 3})
    with resolvers_restored("now", "unique"):
        application()
    assert states[0] == states[1] and states[0]["composed"] == {"size": 3, "extra": {}}
