"""Reading and writing stored episodes from Python."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from gr_runner.api.arguments import AnyPath, as_list, gate_of, job_of
from gr_runner.data.dataset import Dataset
from gr_runner.experiments.runs.standalone import write_episodes
from gr_runner.types import Goal, Trajectory


def load_dataset(path: AnyPath, config_dir: AnyPath | None = None, trust_code: bool = False) -> Dataset:
    """Opens stored episodes, after checking their files against their digests.

    Args:
        path: A run folder or a dataset folder.
        config_dir: A folder with your own classes. Needed only if the views are cut by a custom observation mode.
        trust_code: Whether such a mode may be run from the copy that the run saved.

    Returns:
        The dataset, which gives whole episodes and the views of them that a recognizer sees.

    Example:
        >>> dataset = gr_runner.load_dataset(result.directory)
        >>> episode = dataset.trajectory(0)
        >>> views = dataset.observations(mode="prefix", fraction=0.3)
    """
    return Dataset(path, gate=gate_of(config_dir, trust_code))


def write_dataset(
    folder: AnyPath,
    episodes: Iterable[Trajectory],
    goals: Sequence[Goal] | Mapping[str, Goal] | None = None,
    overrides: Sequence[str] = (),
    config_dir: AnyPath | None = None,
) -> Dataset:
    """Stores episodes of your own, for use as `data.path` or `data.train`.

    Args:
        folder: The folder to create. A bad episode is named, and leaves no folder behind.
        episodes: Each with its goal. They may come from a generator.
        goals: All candidate goals, as a list or by their names. By default, the goals of the episodes.
        overrides: The `env` that the episodes are in, their `noise`, how to `observe` them, and `seed`.
        config_dir: A folder with your own config files and classes.

    Returns:
        The dataset that was written.

    Example:
        >>> walk = gr_runner.Trajectory(np.linspace((0, 0), (8, 1), 30), goal=(8, 1))
        >>> gr_runner.write_dataset("walks", [walk], goals={"door": (8, 1), "desk": (2, 7)})
    """
    job = job_of(["env=none", "noise=none", *as_list(overrides)], config_dir)
    write_episodes(Path(folder).expanduser(), episodes, goals, job)
    return load_dataset(folder)
