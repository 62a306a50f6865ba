"""What `reproduce` must do differently for a run of an earlier release."""

from pathlib import Path

from gr_runner.storage.layout import OWN_FOLDER
from gr_runner.types import Json


def kept_table(record: Json, run_folder: Path, name: str) -> Path | None:
    """The run's copy of the table in `data.NAME`. Only release 0.2 kept tables; later runs keep what they imported."""
    kept = record["kept_tables"].get(name)
    return run_folder / OWN_FOLDER / kept if kept else None


def comparable_results(stored: Json, reproduced: Json) -> Json:
    """The stored results.json without what a run no longer writes: version 1 had confusion matrices of any size."""
    if stored.get("format_version") == 1 and not reproduced.get("confusion"):
        return stored | {"confusion": {}}
    return stored


def release_notes(reproduction_record: Json) -> list[str]:
    """The lines to show after the verdict."""
    if reproduction_record["config"]["data"].get("import_version"):
        return ["Release 0.2 made this run, and a new run may read the data differently: see CHANGELOG.md."]
    return []
