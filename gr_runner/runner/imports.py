"""A table or a Minari dataset becomes a dataset of ours, once: in a folder named by all that it was made from."""

import shutil
from pathlib import Path

import numpy as np
from filelock import FileLock

from gr_runner.config.schema import ObserveSettings, RunSettings
from gr_runner.config.track_tables import content_digest, minari_folder
from gr_runner.dataset.creating import create
from gr_runner.dataset.form import Form
from gr_runner.dataset.minari_episodes import MinariEpisodes, our_manifest
from gr_runner.dataset.minari_files import MinariFiles
from gr_runner.dataset.reader import Dataset
from gr_runner.dataset.tracks.goals import Goals, read_goals
from gr_runner.envs.domain import Domain, describe_domain
from gr_runner.errors import ConfigError, UserError
from gr_runner.observer.observer import Observer
from gr_runner.records.layout import IMPORTS_FOLDER
from gr_runner.tools.files import NewerFormatError, json_digest, require_writable

NO_NOISE = {"name": "none", "_target_": "gr_runner.rollout.noise.NoNoise"}

_IMPORT_VERSION = 1  # Raise it when the same files would give another dataset.
_STORED_VIEWS = ObserveSettings(fractions=[1.0], modes=["prefix"], channels=["states", "actions"], sensor_noise=0)
"""The same for all jobs, so that they can share the dataset. Each reads it through its own observer."""


def imported(key: str, settings: RunSettings, domain: Domain, known: Goals | None) -> Dataset:
    """`key` is `path` or `train`. The goals are `known` unless `data.goals` gives them, or a Minari dataset its own."""
    data = settings.data
    made_from = {
        "version": _IMPORT_VERSION,
        "episodes": data.digests[key],
        "goals": data.digests.get("goals") or (known and [known.by_name(), known.notes]),
        "columns": data.columns,
        "environment": describe_domain(domain),
    }
    folder = settings.output_root / IMPORTS_FOLDER / json_digest(made_from)
    require_writable(locks := folder.parent / ".locks", "output_root")
    with FileLock(locks / folder.name):
        if folder.exists():
            try:
                return Dataset(folder)
            except NewerFormatError:
                raise
            except UserError:
                pass  # Damaged, so it is made again.
        path = _unchanged(key, settings)
        goals = known if data.goals is None else read_goals(_unchanged("goals", settings), data.columns, domain)
        shutil.rmtree(folder, ignore_errors=True)
        if (files := minari_folder(path)) is not None:
            _import_minari(MinariFiles(files), goals if data.goals else None, domain, folder)
        else:
            _import_table(path, goals, settings, domain, folder)
    return Dataset(folder)


def _unchanged(key: str, settings: RunSettings) -> Path:
    path = Path(getattr(settings.data, key))
    if content_digest(path) != settings.data.digests[key]:
        raise ConfigError(
            f"{path} has moved or changed since this job read it, and {settings.output_root / IMPORTS_FOLDER} holds "
            f"no copy. Put it back, or give its new place as data.{key}."
        )
    return path


def _import_table(path: Path, goals: Goals | None, settings: RunSettings, domain: Domain, folder: Path) -> None:
    from gr_runner.dataset.tracks.tracks import Tracks

    if goals is None:
        raise ConfigError("a table of tracks needs its goals. Give data.goals=FILE, with the columns goal, x and y.")
    _require_positions(domain, goals)
    tracks = Tracks(path, settings.data.columns, goals, domain)
    facts = {"noise": NO_NOISE, "revealing_keys": [], "import_notes": tracks.notes}
    create(folder, tracks, Form(domain, goals.by_name(), has_simulator_spaces=False), _observer(domain), lambda: facts)


def _import_minari(files: MinariFiles, goals: Goals | None, domain: Domain, folder: Path) -> None:
    episodes, noise = MinariEpisodes(files, domain, goals), (our_manifest(files) or {}).get("noise") or NO_NOISE
    form = Form(domain, episodes.goals)
    create(folder, episodes, form, _observer(domain), lambda: {"noise": noise, **episodes.findings()})


def _observer(domain: Domain) -> Observer:
    return Observer(_STORED_VIEWS, 0, domain.hidden_keys())


def _require_positions(domain: Domain, goals: Goals) -> None:
    """A domain that changes `position` must say how to undo it, or every track would be misplaced."""
    place = domain.goal_position(goals.goals[0])
    probe = np.stack([place, place + np.arange(1, len(place) + 1)])
    found = domain.position(domain.states_at_positions(probe))
    if len(place) not in (2, 3) or found.shape != probe.shape or not np.allclose(found, probe):
        raise ConfigError(
            f"env={domain.name} takes no table of tracks: its states do not follow from x, y and z. Use env=map, "
            "or gr_runner.write_dataset. In an adapter of your own, let states_at_positions undo position."
        )
