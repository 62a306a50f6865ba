import contextlib
import functools
import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import gr_runner
from gr_runner.agents.cache import ModelCache
from gr_runner.config.composing.composer import Composer
from gr_runner.experiments.resolving import resolve
from gr_runner.experiments.runs.plan import make_plan
from gr_runner.storage.tracking.store import QUIET_ENVIRONMENT, Store

TESTS = Path(__file__).parent
REPOSITORY = TESTS.parent
EXAMPLES = REPOSITORY / "examples" / "extending"
SMOKE = "experiment=smoke"
QUICK = [
    SMOKE,
    "video.episodes=0",
    "env.max_steps=20",
    "train.timesteps=220",
    "observe.fractions=[1]",
    "observe.modes=[prefix]",
]
FEINT = ["env=puck", "actor=feint"]
"""Episodes that need no training. Give EXAMPLES as the config folder."""
GRAML = ["recognizer=graml", "recognizer.pairs=8000", "recognizer.base_goals=8", "recognizer.base_episodes=6"]
ON_POLICY = ("ppo", "a2c", "trpo", "recurrent_ppo")
COMMAND = [sys.executable, "-m", "gr_runner"]
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(TESTS)}


def execute_example_notebook(folder, environment=ENVIRONMENT):
    """Runs examples/paper.ipynb in a Jupyter kernel, and returns its code cells with their outputs."""
    import nbclient  # Imported late, since the scripts that tests start import this module too.
    import nbformat

    notebook = nbformat.read(REPOSITORY / "examples/paper.ipynb", as_version=4)
    nbclient.NotebookClient(notebook).execute(cwd=folder, env=environment)
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def tiny(env, algorithm):
    overrides = [
        f"env={env}",
        f"algorithm={algorithm}",
        "train.timesteps=32",
        "train.n_envs=1",
        "train.action_repeat=1",
    ]
    overrides += ["train.episode_steps=10", "train.eval.episodes=1", "train.eval.max_steps=5", "env.max_steps=12"]
    overrides += ["env.id=Pendulum-v1"] if env == "gym" else []
    overrides += ['env.map="S..\n.#."', "env.goals=[[2,1]]", "actor=agent"] if env == "map" else []
    if algorithm == "q_learning":
        return overrides
    overrides.append("algorithm.params.policy_kwargs.net_arch=[8]")
    if algorithm in ON_POLICY:
        overrides += ["algorithm.params.n_steps=16"] + ["algorithm.params.batch_size=16"] * (algorithm != "a2c")
        return overrides + ["algorithm.params.policy_kwargs.lstm_hidden_size=8"] * (algorithm == "recurrent_ppo")
    return [*overrides, "algorithm.params.learning_starts=20", "algorithm.params.batch_size=8"]


def job_config(*overrides, config_dir=None):
    composer = Composer(config_dir and str(config_dir))
    return resolve(composer, composer.compose_typed(overrides))


def plan(*overrides, config_dir=None):
    return make_plan(job_config(*overrides, config_dir=config_dir))


def plugin(name):
    """The overrides that choose a recognizer from `plugins`."""
    return [f"recognizer.name={name.lower()}", f"recognizer._target_=plugins.{name}"]


def queries_of(result):
    return pq.read_table(result.directory / "recognition/queries.parquet").to_pandas()


def train(root, *overrides):
    """The first model of a config, without the rest of a run."""
    return ModelCache(root).obtain(plan(*overrides).all_specs()[:1])[0]


def train_with_interruption(root, *overrides, at_step):
    """Like `train`, but the training is stopped at the evaluation of `at_step`, and then started again."""
    specs, cache = plan(*overrides).all_specs(), ModelCache(root)

    def interrupt(spec, curve):
        if curve[-1][0] == at_step:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.obtain(specs, interrupt)
    return cache.obtain(specs)[0]


def weights(record):
    return {name: value.numpy() for name, value in gr_runner.load_agent(record.path).policy.state_dict().items()}


def same_weights(one, other):
    first, second = weights(one), weights(other)
    return all(np.array_equal(first[name], second[name]) for name in first)


def summary(directory):
    return json.loads((Path(directory) / "summary.json").read_text())


def client(root):
    return Store(root, None).client()


def refusal(*overrides, config_dir=None):
    with pytest.raises(gr_runner.UserError) as caught:
        plan(*overrides, config_dir=config_dir)
    return str(caught.value)


def episodes(result):
    return {(episode.goal, episode.number): episode for episode in gr_runner.load_dataset(result.directory)}


def same_episode(one, other):
    states = zip(one.states.values(), other.states.values(), strict=True)
    return (
        len(one) == len(other)
        and np.array_equal(one.actions, other.actions)
        and all(np.array_equal(*p) for p in states)
    )


@contextlib.contextmanager
def started(*arguments, command=COMMAND, env=ENVIRONMENT, **options):
    """A command in a process group of its own, which is ended with the block."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, **options}
    # A shell starts its background jobs deaf to SIGINT, and children would inherit that.
    hears = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = subprocess.Popen(
        [*command, *map(str, arguments)], env=env, start_new_session=True, preexec_fn=hears, **streams
    )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def cli(*arguments, timeout=600, **options):
    with started(*arguments, **options) as process:
        output = process.communicate(timeout=timeout)[0]
    return process.returncode, output


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def answers(url):
    with contextlib.suppress(OSError), urllib.request.urlopen(f"{url}/health", timeout=2):
        return True
    return False


@contextlib.contextmanager
def mlflow_server(folder):
    port = free_port()
    options = [f"--backend-store-uri=sqlite:///{folder}/server.db", f"--artifacts-destination={folder}/artifacts"]
    environment = {**os.environ, **QUIET_ENVIRONMENT, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    with started(*options, command=command, env=environment, stdout=subprocess.DEVNULL) as process:
        wait_for(lambda: answers(f"http://127.0.0.1:{port}"))
        yield f"http://127.0.0.1:{port}", process
