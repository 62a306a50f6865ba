"""The files of one model in the cache, and the manifest that holds their checksums."""

from pathlib import Path

from gr_runner.errors import ModelError, UserError
from gr_runner.tools.files import NewerFormatError, file_digest, json_digest, read_versioned_json, write_json
from gr_runner.types import Json

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
NETWORK_FILE = "model.zip"
TABLE_FILE = "q_table.npz"
NORMALIZATION_FILE = "normalization.npz"
DYNAMICS_FILE = "dynamics.pt"
VISITS_FILE = "visits.npy"
CURVES_FILE = "curves.json"
BEST_FOLDER = "best"


def seal(folder: Path, facts: Json) -> None:
    """Writes the manifest, with a checksum of every file and of itself."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    checksums = {path.relative_to(folder).as_posix(): file_digest(path) for path in files}
    manifest = {"format_version": FORMAT_VERSION, **facts, "files": checksums}
    write_json(folder / MANIFEST_FILE, {**manifest, "checksum": json_digest(manifest)})


def verified_manifest(folder: Path) -> Json:
    """The entry's manifest. Raises ModelError if it or any file does not match its checksum."""
    try:
        manifest = read_versioned_json(folder / MANIFEST_FILE, FORMAT_VERSION)
    except NewerFormatError:
        raise
    except UserError:
        raise ModelError(f"The model in {folder} is damaged: its {MANIFEST_FILE} cannot be read.") from None
    if manifest.pop("checksum", None) != json_digest(manifest):
        raise ModelError(f"The model in {folder} is damaged: its {MANIFEST_FILE} has changed.")
    for name, checksum in manifest["files"].items():
        if not (folder / name).is_file():
            raise ModelError(f"The model in {folder} is damaged: {name} cannot be found.")
        if file_digest(folder / name) != checksum:
            raise ModelError(f"The model in {folder} is damaged: {name} does not match its checksum.")
    return manifest
