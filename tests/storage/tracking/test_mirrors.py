import subprocess

import pytest
from support import ENVIRONMENT, EXAMPLES, FEINT, SMOKE, cli, client, summary


def test_mirrors_get_the_config_the_scalars_and_the_videos(run, monkeypatch):
    import wandb
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    result = run(SMOKE, "video.episodes=1", "tracking.mirrors=[tensorboard,wandb]")
    wandb.teardown()
    assert summary(result.directory)["warnings"] == []
    events = EventAccumulator(str(result.directory / "tensorboard")).Reload()
    assert events.Scalars("rollout/mean_return")[0].value == pytest.approx(result.metrics["rollout/mean_return"])
    assert events.Scalars("eval/success_rate")[-1].step == 600
    assert b"noise.jitter: 0.01" in events.Tensors("config/text_summary")[0].tensor_proto.string_val[0]
    assert [events.Images(tag)[0].encoded_image_string[:3] for tag in events.Tags()["images"]] == [b"GIF"] * 3
    log = next(result.directory.glob("wandb/offline-run-*/*.wandb")).read_bytes()
    assert b"noise.jitter" in log and repr(result.metrics["rollout/mean_return"]).encode() in log
    assert len(list(result.directory.glob("wandb/offline-run-*/files/**/*.webm"))) == 3


@pytest.mark.parametrize("method", ["__init__", "scalars"])
def test_a_failing_mirror_never_fails_the_run(method, run, root, monkeypatch):
    from gr_runner.storage.tracking.mirrors import TensorBoard

    monkeypatch.setattr(TensorBoard, method, lambda *_: 1 / 0)
    result = run(SMOKE, "tracking.mirrors=[tensorboard]")
    assert "ZeroDivisionError" in summary(result.directory)["warnings"][0]
    assert client(root).get_run(result.mlflow_run_id).data.metrics["rollout/episodes"] == 6


@pytest.mark.slow
def test_neither_a_typed_password_nor_a_git_remotes_token_reaches_a_mirror(tmp_path):
    author = ["-c", "user.name=me", "-c", "user.email=me@example.org"]
    remote = ["remote", "add", "origin", "https://hunter2@127.0.0.1/mine.git"]
    for command in (["init"], remote, [*author, "commit", "--allow-empty", "-m", "Start"]):
        subprocess.run(["git", *command], cwd=tmp_path, check=True, capture_output=True)
    arguments = [*FEINT, "--config-dir", EXAMPLES, "video.episodes=0", "tracking.mirrors=[tensorboard,wandb]"]
    arguments += ["tracking.run_name='http://me:hunter2@127.0.0.1/'", "output_root=out", "hydra.run.dir=run"]
    code, output = cli(*arguments, cwd=tmp_path, env=ENVIRONMENT | {"WANDB_MODE": "offline"})
    assert code == 0 and summary(tmp_path / "run")["warnings"] == [], output
    patterns = ("run/tensorboard/*", "run/wandb/offline-run-*/*.wandb", "run/wandb/*/files/*", "out/mlflow.db")
    sent = [path for pattern in patterns for path in tmp_path.glob(pattern) if path.is_file()]
    assert len(sent) >= 3 and [path for path in sent if b"hunter2" in path.read_bytes()] == []
