import signal

import pytest
from support import (
    COMMAND,
    ENVIRONMENT,
    cli,
    client,
    plan,
    same_weights,
    summary,
    tiny,
    train,
)

import gr_runner
from gr_runner.agents.cache import ModelCache

MISHAP = "train.callbacks=[{_target_:plugins.Mishap,step:%d}]"


RESUMABLE = [
    "train.timesteps=192",
    "train.eval.every=32",
    "train.checkpoint_seconds=0",
    "train.stop_at_success=null",
    MISHAP % 110,
]


@pytest.mark.parametrize(
    "overrides",
    [
        [
            *tiny("point_maze_obstacles", "sac"),
            "train.n_envs=2",
            "algorithm.params.learning_rate=lin_1e-3",
            "train.normalize.rewards=true",
        ],
        [
            *tiny("point_maze_obstacles", "td3"),
            "algorithm.params.buffer_size=50",
            "guidance.alpha=0.5",
            "guidance.final_alpha=0",
            "dynamics.batch_size=8",
        ],
        [*tiny("gym", "tqc"), "train.fast=false"],
        [*tiny("bit_flipping", "dqn"), "algorithm.params.target_update_interval=25"],
        [*tiny("point_maze_obstacles", "ppo"), "curiosity=forward"],
        tiny("gym", "recurrent_ppo"),
    ],
)
def test_a_resumed_training_equals_an_unbroken_one(overrides, tmp_path, monkeypatch):
    unbroken = train(tmp_path / "unbroken", *overrides, *RESUMABLE)
    with monkeypatch.context() as armed, pytest.raises(RuntimeError, match="broke"):
        armed.setenv("MISHAP", "raise")
        train(tmp_path, *overrides, *RESUMABLE)
    resumed = train(tmp_path, *overrides, *RESUMABLE)
    assert (resumed.source, resumed.timesteps) == ("resumed", 192)
    assert resumed.curve() == unbroken.curve() and same_weights(resumed, unbroken)


def test_q_learning_resumes_and_a_damaged_checkpoint_starts_again(tmp_path):
    specs = plan(
        "env=minigrid_lava", "train.timesteps=3000", "train.eval.every=1000", "train.checkpoint_seconds=0"
    ).all_specs()[:1]

    def interrupt(spec, curve):
        if len(curve) == 2:
            raise KeyboardInterrupt

    tables = []
    for name, source in (("whole", "trained"), ("resumed", "resumed"), ("damaged", "trained")):
        cache = ModelCache(tmp_path / name)
        if name != "whole":
            with pytest.raises(KeyboardInterrupt):
                cache.obtain(specs, interrupt)
        if name == "damaged":
            checkpoint = next(cache.folder.glob(".*/checkpoint.pt"))
            checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
        record = cache.obtain(specs)[0]
        assert record.source == source
        tables.append(gr_runner.load_agent(record.path).table)
    assert tables[0] == tables[1] == tables[2]


@pytest.mark.parametrize(
    ("how", "code", "status"),
    [
        ("SIGKILL", -signal.SIGKILL, "killed"),
        pytest.param("SIGTERM", 143, "killed", marks=pytest.mark.slow),
        pytest.param("SIGINT", 130, "killed", marks=pytest.mark.slow),
        pytest.param("raise", 1, "failed", marks=pytest.mark.slow),
    ],
)
def test_however_a_run_ends_its_status_is_true_and_the_same_command_goes_on(how, code, status, tmp_path, run):
    overrides = [
        *tiny("point_maze_obstacles", "sac"),
        *RESUMABLE,
        "rollout.require_success=false",
        f"output_root={tmp_path}",
    ]
    assert (
        cli(*overrides, f"hydra.run.dir={tmp_path}/first", command=COMMAND, env={**ENVIRONMENT, "MISHAP": how})[0]
        == code
    )
    if how != "SIGKILL":
        assert summary(tmp_path / "first")["status"] == status
    result = run(*overrides)
    assert (result.models[0].source, result.models[0].timesteps) == ("resumed", 192)
    first, store = summary(tmp_path / "first"), client(tmp_path)
    assert first["status"] == status and store.get_run(first["mlflow_run_id"]).info.status == status.upper()
    steps = sorted(point.step for point in store.get_metric_history(result.mlflow_run_id, "eval/mean_return"))
    assert steps == [step for step, _ in result.models[0].curve()] and {*range(32, 193, 32)} <= {*steps}
