"""Our loader remembers what Hydra's own works out anew, and must give the same."""

import random

import pytest
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import ValidationError
from support import job_config, refusal

from gr_runner.config.composer import Composer
from gr_runner.config.copying import copied
from gr_runner.config.sections import plain

OVERRIDES = [
    *("env=parking", "env=minigrid_lava", "algorithm=td3", "noise=gaussian", "recognizer=bayes", "experiment=smoke"),
    *("hydra/launcher=joblib", "seed=3", "seed=4", "train.her={strategy:final}", "observe.fractions=[0.5]"),
    *("~train.eval.patience", "algorithm.params.tau=0.1", "tracking.run_name=x", "train.seed=${train.n_envs}"),
    *("hydra.job.chdir=true", "hydra.job.env_copy=[PATH]", "hydra.job.config.override_dirname.item_sep=_"),
]


def test_any_run_of_overrides_composes_as_in_hydra():
    composer, rng = Composer(), random.Random(0)
    for _ in range(12):
        overrides = composer.rewrite(rng.sample(OVERRIDES, rng.randrange(7)))
        stock = ConfigLoaderImpl(composer.loader().get_search_path())
        ours, theirs = (
            loader.load_configuration("config", overrides, RunMode.RUN) for loader in (composer.loader(), stock)
        )
        assert plain(ours, resolve=False) == OmegaConf.to_container(theirs), overrides
        for section in ("train", "tracking", "recognizer"):
            assert plain(ours[section]) == OmegaConf.to_container(theirs[section], resolve=True)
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


def test_a_copy_is_equal_and_shares_nothing_that_changes():
    original = Composer().compose_typed(["hydra/launcher=joblib", "env=parking"])
    before, copy = OmegaConf.to_container(original), copied(original)
    assert OmegaConf.to_container(copy) == before
    copy.seed = 7
    del copy.observe.fractions[0]
    OmegaConf.set_readonly(copy.env, True)
    assert (copy.train.seed, original.train.seed) == (7, 0)
    assert OmegaConf.to_container(original) == before and not OmegaConf.is_readonly(original.env)
    assert original.observe.fractions._get_node(1)._key() == 1
    with pytest.raises(ValidationError):
        copy.hydra.launcher.n_jobs = "many"
