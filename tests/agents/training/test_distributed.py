import sys

import numpy as np
import pytest
from support import (
    ENVIRONMENT,
    EXAMPLES,
    SMOKE,
    cli,
    client,
    free_port,
    started,
    summary,
    weights,
)

from gr_runner.experiments.runs.job import Result
from gr_runner.storage.summary import Summary


def two_ranks():
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}", "-m", "gr_runner"]
    return [sys.executable, "-m", "torch.distributed.run", *launch]


LOOPBACK = {**ENVIRONMENT, "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}


@pytest.mark.parametrize(
    "overrides",
    [
        ["--config-dir", EXAMPLES, "env=puck", "train.normalize.observations=true"],
        ["algorithm=ppo", "rollout=per_goal", "env.goals=[[7,4]]", "train.n_envs=4", "train.eval.patience=1"],
    ],
    ids=["sac", "ppo"],
)
@pytest.mark.slow
def test_two_ranks_keep_identical_weights_and_learn(overrides, tmp_path):
    save = f"train.callbacks=[{{_target_:plugins.SaveWeights,folder:'{tmp_path}'}}]"
    code, output = cli(
        *overrides,
        save,
        "video.episodes=0",
        f"output_root={tmp_path}",
        f"hydra.run.dir={tmp_path}/run",
        command=two_ranks(),
        env=LOOPBACK,
    )
    assert code == 0, output
    first, second = (dict(np.load(tmp_path / f"rank{rank}.npz")) for rank in range(2))
    assert not np.array_equal(first.pop("own_observation"), second.pop("own_observation"))
    assert all(np.array_equal(first[name], second[name]) for name in first) and not np.allclose(first["statistics"], 1)
    result = Result.of(tmp_path, Summary.read(tmp_path / "run"))
    assert all(np.array_equal(value, second[name]) for name, value in weights(result.models[0]).items())
    assert result.metrics["rollout/success_rate"] >= 0.9 and len(client(tmp_path).search_runs(["1"])) == 1


@pytest.mark.slow
def test_a_dead_rank_ends_the_job_with_an_error(tmp_path):
    """Started without torchrun, which would end the survivor itself and so hide a hang."""
    arguments = [
        SMOKE,
        "train.callbacks=[{_target_:plugins.Mishap,step:250}]",
        f"output_root={tmp_path}",
        f"hydra.run.dir={tmp_path}/run",
    ]
    group = {
        **LOOPBACK,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
        "WORLD_SIZE": "2",
        "MISHAP": "SIGKILL",
        "MISHAP_RANK": "1",
    }
    with started(*arguments, env={**group, "RANK": "1"}):
        code, output = cli(*arguments, env={**group, "RANK": "0"}, timeout=200)
    assert code == 1 and "Another training process died" in output and summary(tmp_path / "run")["status"] == "failed"
