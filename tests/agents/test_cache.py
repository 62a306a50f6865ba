import json

import pytest
from support import (
    SMOKE,
    plan,
    started,
    summary,
    tiny,
    train,
)

import gr_runner


@pytest.mark.parametrize(
    ("override", "trains_anew"),
    [
        *(
            (o, True)
            for o in (
                "train.timesteps=5",
                "algorithm.params.tau=0.1",
                "train.seed=1",
                "env.max_steps=50",
                "train.fast=false",
            )
        ),
        *(
            (o, True)
            for o in ("train.normalize.observations=false", "train.stop_at_success=0.5", "train.her.strategy=final")
        ),
        *(
            (o, False)
            for o in ("seed=1", "noise=gaussian", "observe.fractions=[0.1]", "env.task=L5", "rollout.episodes=1")
        ),
        *(
            (o, False)
            for o in ("output_root=elsewhere", "recognizer=nearest_goal", "train.checkpoint_seconds=1", "rollout=free")
        ),
        ("algorithm.params.batch_size=256.0", False),
    ],
)
def test_the_key_holds_what_decides_the_weights_and_nothing_else(override, trains_anew):
    assert (plan("train.seed=0", override).actor_keys != plan().actor_keys) == trains_anew


@pytest.mark.parametrize("damaged", ["model.zip", "normalization.npz", "manifest.json"])
def test_a_damaged_entry_is_noticed_and_trained_again(damaged, tmp_path, capsys):
    overrides = tiny("point_maze_obstacles", "sac")
    path = train(tmp_path, *overrides).path / damaged
    path.unlink() if damaged == "normalization.npz" else path.write_bytes(
        path.read_bytes().replace(b"32", b"33") + b" "
    )
    with pytest.raises(gr_runner.UserError, match="damaged"):
        gr_runner.load_agent(path.parent)
    assert train(tmp_path, *overrides).source == "trained" and "damaged" in capsys.readouterr().err


def test_an_entry_from_a_later_release_is_left_alone(tmp_path):
    overrides = tiny("gym", "sac")
    path = train(tmp_path, *overrides).path / "manifest.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "format_version": 99}))
    with pytest.raises(gr_runner.UserError, match="Upgrade"):
        train(tmp_path, *overrides)
    assert path.is_file()


@pytest.mark.slow
def test_two_processes_wanting_one_model_train_it_once(tmp_path):
    arguments = [SMOKE, "train.timesteps=2500", "video.episodes=0", f"output_root={tmp_path}"]
    with (
        started(*arguments, f"hydra.run.dir={tmp_path}/a") as one,
        started(*arguments, f"hydra.run.dir={tmp_path}/b") as other,
    ):
        assert [one.wait(300), other.wait(300)] == [0, 0]
    facts = [summary(tmp_path / name) for name in "ab"]
    assert sorted(fact["models"][0]["source"] for fact in facts) == ["cache", "trained"]
    assert facts[0]["dataset_digest"] == facts[1]["dataset_digest"]
