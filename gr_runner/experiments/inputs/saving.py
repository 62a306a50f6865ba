"""Fills a config folder with a run's own files and inputs, from which its experiment can be launched anywhere.

Each input lies under `inputs/DIGEST/`, so the files of many jobs fit into one folder.
"""

import contextlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

import yaml

from gr_runner.config.sections import flatten
from gr_runner.data.readers.kept_imports import NOTE_FILE, import_name, write_note
from gr_runner.data.readers.sources import content_digest, reader_for
from gr_runner.envs.maps.images import RosMap, is_ros_map
from gr_runner.errors import UserError
from gr_runner.experiments.inputs.finding import COPIED_KEYS, INDEX_FILE, LISTED_KEY
from gr_runner.storage.layout import OWN_FOLDER, RunFolder
from gr_runner.storage.provenance.opened_files import digest_now
from gr_runner.storage.record import RECORD_FILE, read_record
from gr_runner.storage.summary import FORMAT_VERSION
from gr_runner.storage.sweep_index import BENCHMARK_FILE, SweepIndex
from gr_runner.tools import console
from gr_runner.tools.files import file_digest, json_digest, write_json
from gr_runner.tools.ownership import WrittenFiles
from gr_runner.tools.secret_spans import assigns_secret
from gr_runner.tools.secrets import masked
from gr_runner.types import Json

LARGEST_SAVED_FILE = 10_000_000
"""In bytes. A larger input, or file in `recognizer.files`, is not copied."""
_KEPT_TABLES = {"data.goals": "goals", "data.judgements": "judgements", "recognizer.path": "answers"}
_DIGITS = 8


def save_runs_inputs(run: Path, record: Json) -> list[str]:
    """Completes the run's `own_files/`. Returns the names of the files that it adds there."""
    own = run / OWN_FOLDER
    write_index(own, index_of(record, _save_inputs(run, record, own)))
    return sorted(path.relative_to(own).as_posix() for path in own.glob("inputs/**/*") if path.is_file())


def save_sweeps_own_files(sweep: Path) -> None:
    """A job saves only the files that it used, and the sweep's experiment needs those of all its jobs."""
    runs = [job.directory for job in SweepIndex.read(sweep).jobs if not job.error]
    runs = [run for run in runs if (run / OWN_FOLDER).is_dir()]
    files = WrittenFiles(sweep / OWN_FOLDER, "-m", "choose another hydra.sweep.dir")
    if (runs or files.has_list) and not (sweep / BENCHMARK_FILE).is_file():
        try:
            with files.replacing(files.listed) as scratch:
                index: Json = {}
                for run, record in newest_first(runs).items():
                    index = index_of(record, save_own_files(run, record, scratch)) | index
                write_index(scratch, index)
        except (UserError, OSError) as error:
            console.warn(f"{files.folder} does not hold this sweep's files. {error}")


def newest_first(runs: Iterable[Path]) -> dict[Path, Json]:
    """The runs' records. The first copy of a file wins, and a job that `skip_finished` reused may have an old one."""
    records = {run: read_record(run) for run in runs if (run / RECORD_FILE).is_file()}
    return dict(sorted(records.items(), key=lambda item: item[1]["started"] or "", reverse=True))


def save_own_files(run: Path, record: Json, folder: Path) -> dict[str, str]:
    """Adds a run's code, config files and inputs to `folder`. Returns the place of each input's copy, by key."""
    written = RunFolder(run).written_files()
    for name in record["own_files"]:
        if (path := run / OWN_FOLDER / name) in written:
            copy(path, folder / name)
    return _save_inputs(run, record, folder)


def index_of(record: Json, places: dict[str, str]) -> Json:
    """For an input that has no copy, the index names the original."""
    return {
        found["typed"]: {"place": places.get(key, found["path"]), "digest": found["digest"]}
        for key, found in record["inputs"].items()
    }


def write_index(folder: Path, inputs: Json) -> None:
    if inputs:
        (folder / INDEX_FILE).parent.mkdir(parents=True, exist_ok=True)
        write_json(folder / INDEX_FILE, {"format_version": FORMAT_VERSION, "inputs": inputs})


def holds_secret(content: bytes) -> bool:
    text = content.decode(errors="replace")
    return masked(text) != text or assigns_secret(text)


def copy(source: Path, target: Path) -> None:
    """Copies a file or a folder, and leaves alone whatever is at the target already."""
    if source.is_dir():
        for path in source.iterdir():
            copy(path, target / path.name)
    elif not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)


def save_import(key: str, run: Path, record: Json, dataset: Path, folder: Path) -> str:
    """Saves the dataset that a table became, to stand in for the table. See `data.readers.kept_imports`."""
    config, name = record["config"], key.removeprefix("data.")
    table, digest = Path(config["data"][name]), config["data"]["digests"][name]
    place = f"inputs/{digest[:_DIGITS]}/{table.name.replace('*', '_')}"
    imported = import_name(with_kept_goals(config["data"], run, record), config["env"])
    (note := folder / place / NOTE_FILE).parent.mkdir(parents=True, exist_ok=True)
    if name == "path" or not note.is_file():  # A job inherits from `data.path` alone, so that note says more.
        if (saved := run / OWN_FOLDER / place / NOTE_FILE).is_file():
            note.write_bytes(saved.read_bytes())
        else:
            is_readable = name == "path" and content_digest(table) == digest
            write_note(note, digest, imported, reader_for(table) if is_readable else None, config)
    if not dataset.is_relative_to(folder):
        copy(dataset, folder / place / imported)
    return place


def with_kept_goals(data: Json, run: Path, record: Json) -> Json:
    """The section `data`, with the digest of the run's copy of the goals, which lacks their unused columns."""
    kept = record["kept_imports"].get("goals")
    return data | {"digests": data["digests"] | {"goals": content_digest(run / OWN_FOLDER / kept)}} if kept else data


def _save_inputs(run: Path, record: Json, folder: Path) -> dict[str, str]:
    return {key: place for key in record["inputs"] if (place := _save(key, run, record, folder))}


def _save(key: str, run: Path, record: Json, folder: Path) -> str | None:
    path, own = Path(record["inputs"][key]["path"]), run / OWN_FOLDER
    if key in COPIED_KEYS:
        return _save_file(key, own, record, folder)
    if key.startswith(LISTED_KEY):
        return _listed_place(path, record)
    kept = record["kept_imports"].get(_KEPT_TABLES.get(key, key.removeprefix("data.")))
    if kept is None or not (own / kept).exists():
        return None
    if key not in _KEPT_TABLES:
        return save_import(key, run, record, own / kept, folder)
    place = kept if folder == own else f"inputs/{file_digest(own / kept)[:_DIGITS]}/{path.stem}{Path(kept).suffix}"
    copy(own / kept, folder / place)
    return place


def _save_file(key: str, own: Path, record: Json, folder: Path) -> str | None:
    """A ROS map's image and a scenario file's map are saved beside the file that names them."""
    found, config, env = record["inputs"][key], flatten(record["config"]), key.rpartition(".")[0]
    path = Path(found["path"])
    place = Path("inputs", json_digest([found["digest"], config.get(f"{env}.map_cells")])[:_DIGITS])
    if (own / place / path.name).is_file():
        copy(own / place, folder / place)
        return (place / path.name).as_posix()
    if digest_now(path) != found["digest"] or (key == "train.zoo_recipe" and holds_secret(path.read_bytes())):
        return None
    files, ros_map = [path], RosMap.read(path) if key.endswith(".map") and is_ros_map(str(path)) else None
    if ros_map:
        files.append(ros_map.image_beside(path))
    elif key.endswith(".scenarios") and f"{env}.map" not in record["inputs"] and os.path.isfile(config[f"{env}.map"]):
        files.append(Path(config[f"{env}.map"]))
    if sum(file.stat().st_size for file in files) > LARGEST_SAVED_FILE:
        return None
    for file in files:
        copy(file, folder / place / file.name)
    if ros_map and ros_map.image != files[1].name:  # ROS writes the image's absolute path.
        (copied := folder / place / path.name).unlink()
        copied.write_text(yaml.safe_dump(ros_map.model_dump() | {"image": files[1].name}), "utf-8")
    return (place / path.name).as_posix()


def _listed_place(path: Path, record: Json) -> str | None:
    """The name of a listed file or folder among the run's own files, if all of it was saved."""
    below = {name: Path(file) for name, file in record["listed_from"].items() if Path(file).is_relative_to(path)}
    if below and below.keys() <= record["own_files"].keys():
        name, file = min(below.items())
        with contextlib.suppress(IndexError):  # A word of a command may by chance name a folder far above.
            return [Path(name), *Path(name).parents][len(file.relative_to(path).parts)].as_posix()
    return None
