"""Our loader remembers what Hydra's own works out anew, and must give the same."""

import random

import pytest
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.types import RunMode
from omegaconf import OmegaConf
from support import job_config, refusal

from gr_runner.config.composer import Composer
from gr_runner.config.frozen import Frozen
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


def test_a_class_that_its_name_does_not_lead_to_survives_freezing():
    class Local:
        pass

    copy = Frozen({"kind": Local, "one": Local()}).copy()
    assert copy["kind"] is Local and type(copy["one"]) is Local
