"""A table or a Minari dataset becomes a dataset of ours, once: in a folder named by all that it was made from."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from filelock import FileLock

from gr_runner.config.schema import ObserveSettings, RunSettings
from gr_runner.data.creating import create
from gr_runner.data.dataset import Dataset
from gr_runner.data.episode_schema import EpisodeSchema
from gr_runner.data.observer.observer import Observer
from gr_runner.data.readers.minari import MinariEpisodes, our_manifest
from gr_runner.data.readers.minari_files import MinariFiles
from gr_runner.data.readers.track_tables import NOTATION_KEYS, content_digest, minari_folder
from gr_runner.data.readers.tracks.goals import Goals, read_goals
from gr_runner.data.readers.tracks.paths import track_files
from gr_runner.envs.domain import Domain, build_domain, describe_domain
from gr_runner.errors import ConfigError, UserError
from gr_runner.storage.layout import IMPORTS_FOLDER
from gr_runner.tools.files import NewerFormatError, json_digest, require_writable

NO_NOISE = {"name": "none", "_target_": "gr_runner.actors.noise.NoNoise"}

_IMPORT_VERSION = 2  # Raise it when the same files would give another dataset.
_STORED_VIEWS = ObserveSettings(fractions=[1.0], modes=["prefix"], channels=["states", "actions"], sensor_noise=0)
"""The same for all jobs, so that they can share the dataset. Each reads it through its own observer."""


@contextlib.contextmanager
def about(key: str) -> Iterator[None]:
    """Puts the key that is to blame before a user's mistake."""
    try:
        yield
    except UserError as error:
        raise ConfigError(f"{key}: {error}") from None


def import_scored(settings: RunSettings) -> Dataset:
    domain = build_domain(settings.env, "env")
    if settings.env.get("random_goals") is not None:
        raise ConfigError("env.random_goals has no effect on imported episodes. Give their goals as data.goals.")
    if domain.goals is not None and settings.data.goals is not None:
        raise ConfigError("env.goals has no effect beside data.goals. To change the candidates, use assume.goals.")
    return imported("path", settings, domain, None if settings.data.goals else _goals_of(domain))


def _goals_of(domain: Domain) -> Goals | None:
    if domain.goals is not None:
        return Goals(domain.task_goals(), {})
    if not domain.tasks:
        return None
    return Goals(domain.task_goals(), {}, [f"Without data.goals, the goals are those of env.task={domain.task}."])


def default_fractions(settings: RunSettings) -> list[float]:
    """Where a label was inferred from a track's end, the whole track would be scored against itself."""
    has_inferred = import_scored(settings).manifest.get("inferred_labels")
    return [fraction for fraction in settings.observe.fractions if fraction < 1 or not has_inferred]


def imported(key: str, settings: RunSettings, domain: Domain, known: Goals | None) -> Dataset:
    """`key` is `path` or `train`. The goals are `known` unless `data.goals` gives them, or a Minari dataset its own."""
    data, root = settings.data, settings.output_root / IMPORTS_FOLDER
    made_from = {
        "episodes": data.digests[key],
        "goals": data.digests.get("goals") or (known and [known.by_name(), known.notes]),
        "columns": data.columns,
        "environment": describe_domain(domain),
    }
    reading = {name: getattr(data, name) for name in NOTATION_KEYS} | {"file": Path(getattr(data, key)).name}
    if data.import_version and (earlier := _if_whole(root / json_digest(made_from | {"version": data.import_version}))):
        return earlier
    folder = root / json_digest({**made_from, **reading, "version": _IMPORT_VERSION})
    require_writable(locks := root / ".locks", "output_root")
    with FileLock(locks / folder.name):
        if (dataset := _if_whole(folder)) is not None:
            return dataset
        path, goals_path = _unchanged(key, settings), data.goals and _unchanged("goals", settings)
        with about("data.goals"):
            goals = read_goals(goals_path, data.columns, domain, data.decimal) if goals_path else known
        shutil.rmtree(folder, ignore_errors=True)
        with about(f"data.{key}"):
            if (files := minari_folder(path)) is not None:
                _import_minari(MinariFiles(files), goals if data.goals else None, domain, folder)
            else:
                _import_table(path, goals, settings, domain, folder)
    return Dataset(folder)


def require_one_unit(scored: Dataset, training: Dataset) -> None:
    """Each table keeps its own unit where the goals name none."""
    units = [dataset.manifest.get("unit") for dataset in (scored, training)]
    if all(units) and units[0] != units[1]:
        raise ConfigError(
            f"data.path is in {units[0]}, and data.train in {units[1]}. Name the unit in the headings of data.goals, "
            f"as in x ({units[0]}), and tables are converted to it."
        )


def _if_whole(folder: Path) -> Dataset | None:
    try:
        return Dataset(folder) if folder.exists() else None
    except NewerFormatError:
        raise
    except UserError:
        return None  # Damaged, so it is made again.


def _unchanged(key: str, settings: RunSettings) -> Path:
    path = Path(getattr(settings.data, key))
    if content_digest(path) != settings.data.digests[key]:
        raise ConfigError(
            f"{path} has moved or changed since this job read it, and {settings.output_root / IMPORTS_FOLDER} holds "
            f"no copy. Put it back, or give its new place as data.{key}."
        )
    return path


def _import_table(path: Path, goals: Goals | None, settings: RunSettings, domain: Domain, folder: Path) -> None:
    from gr_runner.data.readers.tracks.points import Notation
    from gr_runner.data.readers.tracks.tracks import Tracks

    if goals is None:
        raise ConfigError("a table of tracks needs its goals. Give data.goals=FILE, with the columns goal, x and y.")
    _require_positions(domain, goals)
    data = settings.data
    files = track_files(path, map(str, filter(None, (data.goals, settings.env.get("map")))))
    tracks = Tracks(files, Notation(data.columns, data.time_format, data.decimal), goals, domain)
    facts = {
        "noise": NO_NOISE,
        "revealing_keys": [],
        "import_notes": tracks.notes,
        "inferred_labels": tracks.inferred_labels,
        "unit": tracks.unit,
    }
    create(
        folder,
        tracks,
        EpisodeSchema(domain, goals.by_name(), has_simulator_spaces=False),
        _observer(domain),
        lambda: facts,
    )


def _import_minari(files: MinariFiles, goals: Goals | None, domain: Domain, folder: Path) -> None:
    episodes, noise = MinariEpisodes(files, domain, goals), (our_manifest(files) or {}).get("noise") or NO_NOISE
    form = EpisodeSchema(domain, episodes.goals)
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
