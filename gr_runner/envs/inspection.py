"""Simulators that are only looked at, never recorded in. The jobs of a sweep share them: building one is slow."""

import atexit
import contextlib
from collections.abc import Iterator

import gymnasium as gym

from gr_runner.envs.domain import Domain

_MOST_KEPT = 8

_kept: dict[tuple[type, str], gym.Env] = {}
"""The one that was used longest ago comes first."""
_is_sharing = False


@contextlib.contextmanager
def inspection_env(domain: Domain) -> Iterator[gym.Env]:
    """For its spaces and attributes. It may have been played in before."""
    if not _is_sharing:
        with domain.make() as env:
            yield env
        return
    key = type(domain), domain.model_dump_json(exclude={"task", "tasks"})
    _kept[key] = _kept.pop(key) if key in _kept else domain.make()
    if len(_kept) > _MOST_KEPT:
        _kept.pop(next(iter(_kept))).close()
    yield _kept[key]


@contextlib.contextmanager
def shared_inspection_envs() -> Iterator[None]:
    """Only inside this block are they shared: a notebook may define a simulator anew between two runs."""
    global _is_sharing
    earlier, _is_sharing = _is_sharing, True
    try:
        yield
    finally:
        _is_sharing = earlier


@atexit.register  # In a worker. Left to the end of Python, PyBullet would print a traceback.
def close_inspection_envs() -> None:
    while _kept:
        _kept.popitem()[1].close()
