"""The reader for a table of tracks or an event log: one file, a folder of files, or a glob."""

import functools
import os
from pathlib import Path

import numpy as np

from gr_runner.config.base import validate
from gr_runner.config.schema import ColumnSettings
from gr_runner.config.table_columns import Columns
from gr_runner.data.dataset import Dataset
from gr_runner.data.episode_schema import EpisodeSchema
from gr_runner.data.readers.base import NO_NOISE, TABLE_KEYS, Defaults, Reader, Source
from gr_runner.data.readers.tables.paths import episode_files, is_xes, table_files
from gr_runner.envs.domain import Domain
from gr_runner.errors import ConfigError
from gr_runner.tools.files import file_digest, json_digest
from gr_runner.types import Goal, Json


class TableReader(Reader):
    keys = TABLE_KEYS

    def matches(self, path: Path) -> bool:
        return bool(table_files(path))

    def digest(self, path: Path) -> str:
        digests = {name: file_digest(file) for name, file in table_files(path).items()}
        return json_digest(digests[path.name] if os.path.isfile(path) else digests)

    def default_env(self, path: Path, data: Json) -> str | None:
        return None if _holds_events(path, data["goals"], data["columns"]) else "map"

    def defaults(self, config: Json) -> Defaults:
        data = config["data"]
        is_log = _holds_events(Path(data["path"]), data["goals"], data["columns"])
        return Defaults.of_unknown_actor(config, has_actions=is_log, has_states=not is_log)

    def read(self, source: Source) -> Dataset:
        data = source.settings.data
        return _read_log(source) if _holds_events(source.path, data.goals, data.columns) else _read_tracks(source)


def _holds_events(path: Path, goals: str | None, columns: Columns) -> bool:
    """Whether the files are an event log. The keys under `data` settle that where they can, and else a header does."""
    given = validate(ColumnSettings, {"columns": columns}, "data").columns
    files = episode_files(path, ()).values()
    if "action" in given or any(map(is_xes, files)):
        return True
    if goals is not None or given.keys() & {"x", "y", "lon", "lat"}:
        return False
    return _has_header_of_a_log(tuple((file, file.stat().st_ctime_ns) for file in files), tuple(given.items()))


@functools.lru_cache(maxsize=4)
def _has_header_of_a_log(files: tuple[tuple[Path, int], ...], given: tuple[tuple[str, str | int | None], ...]) -> bool:
    """Each file comes with the time of its last change, so that the cache does not answer for an edited file."""
    from gr_runner.data.readers.events.columns import is_log  # It imports pandas, which most jobs do without.

    return is_log([file for file, _ in files], dict(given))


def _read_log(source: Source) -> Dataset:
    from gr_runner.data.readers.events.cases import Cases  # It imports pandas.

    data, domain = source.settings.data, source.domain
    if data.goals is not None:
        raise ConfigError(f"{source.path} is an event log, which names its own goals. Leave out data.goals.")
    if not domain.is_placeholder:
        fix = "Leave out env." if source.key == "path" else "To use it alone, give it as data.path, with data.folds=5."
        raise ConfigError(f"{source.path} is an event log, which does not fit env={domain.name}. {fix}")
    known_goals = list(source.goals.names.values()) if source.goals else []
    cases = Cases(episode_files(source.path, ()), data, known_goals, source.vocabulary or ())
    manifest: Json = {"noise": NO_NOISE, "revealing_keys": [], "import_notes": cases.notes}
    return source.store(cases, EpisodeSchema(domain, cases.goals), lambda: manifest)


def _read_tracks(source: Source) -> Dataset:
    from gr_runner.data.readers.tracks.tracks import Tracks  # It imports pandas.

    if (goals := source.goals) is None:
        raise ConfigError(
            "a table of tracks needs its goals. Give data.goals=FILE, with the columns goal, x and y. "
            f"If {source.path} is an event log, name its column of actions with data.columns.action=NAME."
        )
    data, domain = source.settings.data, source.domain
    _require_states_from_positions(domain, goals.goals[0])
    files = episode_files(source.path, map(str, filter(None, (data.goals, source.settings.env.get("map")))))
    tracks = Tracks(files, data, goals, domain)
    manifest: Json = {"noise": NO_NOISE, "revealing_keys": [], "unit": tracks.unit}
    manifest |= {"import_notes": tracks.notes, "inferred_labels": tracks.inferred_labels}
    return source.store(tracks, EpisodeSchema(domain, goals.by_name(), has_simulator_spaces=False), lambda: manifest)


def _require_states_from_positions(domain: Domain, goal: Goal) -> None:
    """A domain that overrides `position` must override its inverse too, or every track would be misplaced."""
    place = domain.goal_position(goal)
    probe = np.stack([place, place + np.arange(1, len(place) + 1)])
    found = domain.position(domain.states_at_positions(probe))
    if len(place) not in (2, 3) or found.shape != probe.shape or not np.allclose(found, probe):
        raise ConfigError(
            f"env={domain.name} takes no table of tracks: its states do not follow from x, y and z. Use env=map, "
            "or gr_runner.write_dataset. In an adapter of your own, let states_at_positions undo position."
        )
