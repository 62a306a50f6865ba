"""Everything after training: rollouts, tracking, recognition, sweeps, and training over two processes."""

import json
import os
import socket
import sys
from collections.abc import Iterator
from pathlib import Path

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
from common import Row, in_turns, measured, plan, speed_row, timed_job
from training import stock_maze

import gr_runner
from gr_runner.actors.episode import EpisodeLoop
from gr_runner.actors.protocol import PolicyActor
from gr_runner.actors.statistics import GoalStatistics
from gr_runner.data.writer import DatasetWriter
from gr_runner.tools import console

COMMAND = ["-m", "gr_runner"]
FOUR_TRAININGS = ["-m", "seed=0,1,2,3", "train.stop_at_success=null", "train.timesteps=36000", "video.episodes=0"]
WITH_MLFLOW_IMPORTED = [  # The wait for that import would count as tracking.
    "-c",
    "import sys, gr_runner.cli.main as c, gr_runner.storage.tracking.store as s; "
    "s.import_mlflow(); sys.exit(c.main(sys.argv[1:]))",
]


def cold_run(root: Path) -> Iterator[Row]:
    summary, seconds, _ = timed_job(root / "cold", "run", command=WITH_MLFLOW_IMPORTED)
    share = summary["seconds"]["track"] / seconds
    yield Row(
        "MLflow's share of the cold default run, import excluded",
        f"{seconds:.1f} s",
        f"{summary['seconds']['track']:.2f} s",
        f"{share:.1%}",
        "≤ 5%",
        share <= 0.05,
    )


def recording(root: Path) -> Iterator[Row]:
    checked = plan(root)
    actor = PolicyActor(gr_runner.load_agent(checked.cache.obtain(checked.all_specs())[0].path))
    loop = EpisodeLoop(checked.domain, checked.domain.make(), checked.episodes.noise, 0)
    episodes = [loop.attempt(actor, goal, number) for goal in checked.goals for number in range(15)]
    steps = sum(map(len, episodes))

    def record() -> None:
        with DatasetWriter(root / "dataset", {}, checked.observer) as writer:
            for episode in episodes:
                writer.add(recorded := loop.until_success(actor, episode.goal, episode.number, 50))
                GoalStatistics(episode.goal).add(recorded, checked.domain)

    def replay(env: gym.Env, options: dict) -> None:
        for episode in episodes:
            env.reset(options=options)
            for action in episode.actions:
                env.step(action)

    stock = stock_maze(root).unwrapped
    cells = {"reset_cell": np.array([1, 1]), "goal_cell": np.array([9, 9])}
    bare, lean, ours = in_turns(lambda: replay(stock, cells), lambda: replay(loop.env, {"goal": (9, 9)}), record)
    times = [f"{seconds / steps * 1e6:.0f} µs" for seconds in (bare, lean, ours)]
    yield Row(
        "Recording a step, against the bare upstream simulator",
        times[0],
        times[2],
        f"{bare / ours:.0%} of its rate",
        "≥ 70%",
        bare / ours >= 0.7,
    )
    yield Row(
        "  against our own leaner step of that simulator",
        times[1],
        times[2],
        f"{lean / ours:.0%} of its rate",
        "",
        None,
    )


def scaling(root: Path) -> Iterator[Row]:
    checked = plan(root)
    checked.cache.obtain(checked.all_specs())
    before, large, after = (
        timed_job(root, "scale", f"rollout.episodes={count}", "video.episodes=0") for count in (100, 1000, 100)
    )
    small, big = np.mean([run[0]["seconds"]["rollout"] for run in (before, after)]), large[0]["seconds"]["rollout"]
    yield Row(
        "10× the episodes: rollout time",
        f"{small:.1f} s",
        f"{big:.1f} s",
        f"{big / small:.1f}×",
        "≤ 11×",
        big / small <= 11,
    )
    ratio = large[2] / after[2]
    yield Row(
        "10× the episodes: peak memory",
        f"{after[2] / 1e6:.0f} MB",
        f"{large[2] / 1e6:.0f} MB",
        f"{ratio:.2f}×",
        "≤ 1.3×",
        ratio <= 1.3,
    )


def parking(root: Path) -> Iterator[Row]:
    ours = plan(root, "env=parking").domain.make()
    actions = np.random.default_rng(0).uniform(-1, 1, (3, 40, 2)).astype(np.float32)

    def drive(env: gym.Env) -> None:
        for seed, episode in enumerate(actions):
            env.reset(seed=seed)
            for action in episode:
                env.step(action)

    stock = gym.make("parking-v0").unwrapped
    yield speed_row(
        "A Parking step, against stock", *(s / 120 for s in in_turns(lambda: drive(stock), lambda: drive(ours))), 4
    )


def recognition(root: Path) -> Iterator[Row]:
    """The baseline is timed on a sample of the calls and scaled up, since all of them would take minutes."""
    with console.silenced():
        result = gr_runner.run([f"output_root={root}", "video.episodes=0"])
    data = gr_runner.load_dataset(result.directory)
    observations, path = data.observations(), result.models[0].path
    stock, agent = sb3.SAC.load(path / "model.zip"), gr_runner.load_agent(path)
    states = [{key: value[step] for key, value in data.trajectory(0).states.items()} for step in range(100)]
    calls = sum(map(len, observations)) * len(data.goals) / len(states)
    for name in ("draco", "bayes"):
        checked = plan(root, f"recognizer={name}")
        with console.silenced():
            recognizer = checked.recognition.prepare().recognizer
        predict, own, batch = in_turns(
            lambda: [stock.predict(state) for state in states],
            lambda: [agent.action_distribution(state) for state in states],
            lambda recognizer=recognizer: recognizer.score(observations),
        )
        yield speed_row(
            f"{name}, {len(observations)} queries, against `predict` for each step and goal", predict * calls, batch, 20
        )
        yield speed_row("  against our own quicker call for each step and goal", own * calls, batch, None)


def two_workers(root: Path) -> Iterator[Row]:
    def sweep(name: str, *launcher: str) -> tuple[float, float]:
        """Seconds for the whole command, and from the start of the first training to the end of the last."""
        whole = measured([*COMMAND, *FOUR_TRAININGS, f"output_root={root / name}", *launcher], root).seconds
        manifests = (root / name).glob("models/*/manifest.json")
        spans = [(path.stat().st_mtime, json.loads(path.read_text())["seconds"]) for path in manifests]
        return whole, max(end for end, _ in spans) - min(end - seconds for end, seconds in spans)

    one, two = sweep("one"), sweep("two", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2")
    yield speed_row("A sweep of four trainings, two workers against one", one[0], two[0], 1.8, "s")
    yield speed_row("  from the first training's start to the last one's end", one[1], two[1], None, "s")


def two_ranks(root: Path) -> Iterator[Row]:
    """The same steps and the same global batch, split over two processes."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}"]
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    torchrun = ["-m", "torch.distributed.run", *launch, "-m", "gr_runner"]
    common = ["train.stop_at_success=null", "train.eval.every=1000000", "train.eval.episodes=1", "video.episodes=0"]
    common += ["rollout.require_success=false", "rollout.episodes=1"]
    for algorithm, steps, envs in (("ppo", 30720, 8), ("sac", 16000, 4)):
        seconds = []
        for ranks, command in ((1, COMMAND), (2, torchrun)):
            sizes = [
                f"train.n_envs={envs // ranks}",
                f"algorithm.params.batch_size={256 // ranks}",
                f"algorithm.params.learning_starts={2000 // ranks}",
            ]
            overrides = [
                f"algorithm={algorithm}",
                f"train.timesteps={steps}",
                *common,
                *sizes[: 3 if algorithm == "sac" else 2],
            ]
            summary = timed_job(root / "ranks", f"{algorithm}{ranks}", *overrides, command=command)[0]
            seconds.append(json.loads(Path(summary["models"][0]["path"], "manifest.json").read_text())["seconds"])
        yield speed_row(f"{algorithm.upper()} training, two ranks against one", *seconds, None, "s")
