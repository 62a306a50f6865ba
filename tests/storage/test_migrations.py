"""What earlier releases stored, and the configs that were written for them, mean the same today."""

import json

import pytest
import yaml
from support import REPOSITORY, TESTS, job_config

from gr_runner.config.base import locate
from gr_runner.errors import UserError
from gr_runner.storage.migrations.moved_classes import MOVED_MODULES, with_current_targets, with_original_targets
from gr_runner.storage.record import config_digest, read_record


@pytest.mark.parametrize("group", ["noise", "recognizer"])
def test_every_built_in_class_is_found_by_its_original_name(group):
    for path in (REPOSITORY / "conf" / group).glob("*.yaml"):
        content = yaml.safe_load(path.read_text())
        if "_target_" in content:
            assert with_current_targets(with_original_targets(content)) == content
            assert locate(content["_target_"], group)
    assert all(map(__import__, MOVED_MODULES.values()))


def test_a_users_file_with_an_old_name_gives_the_config_of_the_built_in_one(tmp_path):
    (tmp_path / "noise").mkdir()
    old = (REPOSITORY / "conf/noise/epsilon.yaml").read_text().replace("actors.noise", "rollout.noise")
    (tmp_path / "noise/mine.yaml").write_text(old)
    assert "rollout.noise" in old
    assert job_config("noise=mine", config_dir=tmp_path).values == job_config("noise=epsilon").values


def test_a_config_keeps_the_digest_under_which_release_2_listed_it():
    assert config_digest(read_record(TESTS / "fixtures/v2/map")["config"]) == "5ee95943e55883ef"


def test_an_old_record_states_the_keys_of_its_experiment_files(tmp_path):
    record = json.loads((TESTS / "fixtures/v1/scored/record.json").read_text())
    (tmp_path / "record.json").write_text(json.dumps(record | {"overrides": ["experiment=mine", "++seed=1"]}))
    (files := tmp_path / "own_files/experiment").mkdir(parents=True)
    (files / "mine.yml").write_text("defaults: [base, {override /env: map}]\ntrain:\n\tseed: ${seed}\n\tfast: true\n")
    (files / "base.yaml").write_text("defaults: [mine]\nthreads: 2\n")
    assert read_record(tmp_path)["stated"] == ["env", "experiment", "seed", "threads", "train.fast"]
    (files / "base.yaml").write_text("defaults: 3\n")  # The file was broken after the run.
    assert read_record(tmp_path)["stated"] == ["env", "experiment", "seed", "train.fast"]


def test_a_record_without_its_entries_is_called_damaged(tmp_path):
    (tmp_path / "record.json").write_text('{"format_version": 1, "config": {}}')
    with pytest.raises(UserError, match=r"record\.json is damaged"):
        read_record(tmp_path)
