"""Environments for checks to inspect. Nothing is recorded in them, so the jobs of a sweep can share them."""

import atexit
import contextlib
from collections.abc import Iterator

import gymnasium as gym

from gr_runner.envs.domain import Domain

_MAX_KEPT = 8

_kept: dict[tuple[type, str], gym.Env] = {}
"""The one that was used longest ago comes first."""
_is_sharing = False


@contextlib.contextmanager
def inspection_env(domain: Domain) -> Iterator[gym.Env]:
    """An environment whose spaces and attributes may be read. Another check may have played in it before."""
    if not _is_sharing:
        with domain.make() as env:
            yield env
        return
    key = type(domain), domain.model_dump_json(exclude={"task", "tasks"})
    _kept[key] = _kept.pop(key) if key in _kept else domain.make()
    if len(_kept) > _MAX_KEPT:
        _kept.pop(next(iter(_kept))).close()
    yield _kept[key]


@contextlib.contextmanager
def shared_inspection_envs() -> Iterator[None]:
    """Build each environment once inside this block. Outside it, a notebook may redefine a simulator between runs."""
    global _is_sharing
    earlier, _is_sharing = _is_sharing, True
    try:
        yield
    finally:
        _is_sharing = earlier


@atexit.register  # For worker processes. PyBullet prints a traceback if it is still open when Python ends.
def close_inspection_envs() -> None:
    while _kept:
        _kept.popitem()[1].close()
