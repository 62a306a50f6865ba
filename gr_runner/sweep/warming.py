"""Starting joblib's workers while a sweep still waits for MLflow, so that they are ready for the first jobs."""

import contextlib
import importlib
import threading
from collections.abc import Iterator

from omegaconf import DictConfig

from gr_runner.config.sections import plain
from gr_runner.sweep.launching import launcher_name
from gr_runner.tools import console
from gr_runner.tools.collector import collect_seldom
from gr_runner.tools.processes import guard_descendants


@contextlib.contextmanager
def workers_warming(config: DictConfig, jobs: int) -> Iterator[None]:
    """joblib keeps its workers for the launcher's own call, since that has the same arguments."""
    has_callbacks = bool(config.hydra.callbacks)  # One may set variables that workers are to inherit.
    if launcher_name(config) != "JoblibLauncher" or jobs < 2 or has_callbacks:
        yield
        return
    guard_descendants()
    thread = threading.Thread(target=_start_workers, args=(config, jobs), daemon=True)
    thread.start()
    try:
        yield
    finally:
        thread.join()


def _start_workers(config: DictConfig, jobs: int) -> None:
    import joblib
    from hydra_plugins.hydra_joblib_launcher._core import process_joblib_cfg

    arguments = {key: value for key, value in plain(config.hydra.launcher).items() if key != "_target_"}
    with contextlib.suppress(Exception):  # The launcher says what is wrong with its arguments.
        process_joblib_cfg(arguments)
        if (workers := joblib.effective_n_jobs(arguments["n_jobs"])) > 1:
            pool = joblib.Parallel(**arguments | {"backend": "loky", "verbose": 0})
            pool(joblib.delayed(_import_the_runner)() for _ in range(min(workers, jobs)))


def _import_the_runner() -> None:
    collect_seldom()
    with console.silenced():
        importlib.import_module("gr_runner.runner.run")
