"""Finds a dataset's folder: inside a run, or through the link that a run on stored episodes keeps."""

import os
from pathlib import Path

from gr_runner.data.observer.observer import Observer
from gr_runner.data.tables import FORMAT_VERSION, MANIFEST_FILE
from gr_runner.errors import UserError, did_you_mean
from gr_runner.storage.layout import LINK_FILE, OWN_FOLDER
from gr_runner.tools.files import read_versioned_json, write_json
from gr_runner.types import Json

_LINK_VERSION = 1


def write_link(run_folder: Path, dataset_folder: Path, digest: str, observer: Observer) -> None:
    """Stores an absolute and a relative path, so that the run may move by itself or together with the dataset."""
    link = {
        "format_version": _LINK_VERSION,
        "path": str(dataset_folder.resolve()),
        "relative_path": os.path.relpath(dataset_folder.resolve(), run_folder.resolve()),
        "digest": digest,
        "seed": observer.seed,
        "observe": observer.settings.model_dump(),
    }
    write_json(run_folder / LINK_FILE, link)


def read_link(run_folder: Path) -> Json | None:
    path = run_folder / LINK_FILE
    return read_versioned_json(path, _LINK_VERSION) if path.is_file() else None


def find_dataset(path: Path) -> Path:
    """The folder that holds the dataset of a run folder. A dataset folder is returned as it is."""
    for folder in (path / "dataset", path):
        if (folder / MANIFEST_FILE).is_file():
            return folder
    if link := read_link(path):
        return _follow(path.resolve(), link)
    if not path.exists():
        siblings = [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else []
        raise UserError(f"{path} does not exist.{did_you_mean(path.name, siblings)} Give a run, a dataset or a table.")
    inside = sorted(manifest.parents[1].name for manifest in path.glob(f"*/dataset/{MANIFEST_FILE}"))
    if inside:
        raise UserError(f"{path} holds several runs. Give one of them, such as {path / inside[0]}.")
    raise UserError(f"{path} holds no dataset. Give a run folder, the dataset folder inside one, or a table of tracks.")


def _follow(run_folder: Path, link: Json) -> Path:
    """Either folder may have been moved into `.earlier/` by a later run. The digest tells which place is right."""
    written_in = run_folder.parents[1] if run_folder.parent.name == ".earlier" else run_folder
    places = [(written_in / link["relative_path"]).resolve(), Path(link["path"])]
    set_aside = [earlier for place in places for earlier in sorted(place.parent.glob(f".earlier/*/{place.name}"))]
    for folder in (*places, *set_aside, run_folder / OWN_FOLDER / "data" / "path"):  # The last is the run's own copy.
        manifest = folder / MANIFEST_FILE
        if manifest.is_file() and read_versioned_json(manifest, FORMAT_VERSION).get("digest") == link["digest"]:
            return folder
    raise UserError(
        f"{run_folder} used the dataset in {link['path']}, which has moved or changed. "
        "Put it back, or give its new place as data.path."
    )
