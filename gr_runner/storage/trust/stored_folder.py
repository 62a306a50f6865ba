"""A stored folder, which may be a stranger's, and what it claims about its code."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gr_runner.config.composing.overrides import GROUPS
from gr_runner.errors import UserError
from gr_runner.storage.record import RECORD_FILE, read_record
from gr_runner.storage.sweep_index import SWEEP_FILE
from gr_runner.storage.trust.own_paths import is_remembered

_SYSTEM_LINK_FOLDERS = ("/proc", "/dev")  # A path such as /proc/self/cwd could lead back into the received folder.
_SAME_MOMENT_SECONDS = 0.5


@dataclass(frozen=True)
class StoredFolder:
    path: Path
    config_dirs: Sequence[str | None] = ()
    """The config folders that it claims to have been made from."""
    saved_files: Mapping[str, str] = field(default_factory=dict)
    """The digest of each file under `own_files/`, by its name there."""
    earlier_release_file: Path | None = None
    """The file that names `config_dirs`, if it was written by a release that did not remember the user's paths."""

    @classmethod
    def of_run(cls, path: Path) -> "StoredFolder":
        """`path` is a run's folder, or the dataset folder inside one, or a dataset alone."""
        run = run_folder_of(path)
        if not (run / RECORD_FILE).is_file():
            return cls(path)
        record = read_record(run)
        earlier_release_file = None if record["paths_are_remembered"] else run / RECORD_FILE
        config_dirs = [record["data_config_dir"], record["config_dir"]]
        holder = (run / record["bundle"]).resolve() if record["bundle"] else run  # A bundle's runs share their files.
        if not run.resolve().is_relative_to(holder.resolve()):
            raise UserError(f"{run / RECORD_FILE} is damaged: the run does not lie in the bundle that it names.")
        return cls(holder, config_dirs, record["own_files"], earlier_release_file)

    def holds(self, file: Path) -> bool:
        """Whether the file lies in this folder, or in a run or a sweep that this folder is a part of."""
        path = self.path.resolve()
        around = [above for above in path.parents if (above / SWEEP_FILE).exists() or (above / RECORD_FILE).exists()]
        return any(map(file.resolve().is_relative_to, [path, *around]))

    def existing_config_dirs(self) -> list[Path]:
        """Only absolute paths count, as a run records them. A relative one would lead into the current folder."""
        folders = [Path(os.path.normpath(folder)) for folder in self.config_dirs if folder]
        return [
            folder
            for folder in folders
            if folder.anchor not in ("", "//")
            and not any(map(folder.is_relative_to, _SYSTEM_LINK_FOLDERS))
            and os.path.isdir(folder)
        ]

    def own_config_dirs(self) -> list[Path]:
        """Those of `config_dirs` that are the user's, and did not come with this folder."""
        return [
            folder
            for folder in self.existing_config_dirs()
            if not self.holds(folder) and (is_remembered(folder) or self._was_own_in_earlier_release(folder))
        ]

    def _was_own_in_earlier_release(self, config_dir: Path) -> bool:
        is_in_a_run = any((above / RECORD_FILE).exists() for above in (config_dir, *config_dir.parents))
        return not is_in_a_run and self.arrived_separately_from([*option_files(config_dir), *config_dir.glob("*.py")])

    def arrived_separately_from(self, files: Sequence[Path]) -> bool:
        """Whether these files reached this disk independently of the folder. False unless an earlier release wrote it.

        An archive can set a file's time of modification, but not the time at which it arrived (`st_ctime`).
        """
        if self.earlier_release_file is None:
            return False
        stored, arrivals = self.earlier_release_file.stat(), [file.lstat().st_ctime for file in files]
        if abs(stored.st_ctime - stored.st_mtime) < _SAME_MOMENT_SECONDS:  # The folder was written here.
            return all(abs(arrival - stored.st_ctime) > _SAME_MOMENT_SECONDS for arrival in arrivals)
        return all(arrival < stored.st_mtime < stored.st_ctime for arrival in arrivals)


def run_folder_of(path: Path) -> Path:
    """The run's folder, if `path` is the dataset folder inside it."""
    return path.parent if path.name == "dataset" and not (path / RECORD_FILE).is_file() else path


def option_files(config_dir: Path) -> Iterator[Path]:
    for group in (*GROUPS, "mode", "recipe"):
        yield from filter(Path.is_file, (config_dir / group).rglob("*.y*ml"))
