"""On an MLflow server, release 0.2 gave a model only to the first run that used it, and a pointer to each later run."""

import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from gr_runner.errors import ModelError, describe
from gr_runner.tools.files import read_versioned_json

if TYPE_CHECKING:
    from mlflow import MlflowClient


def follow_pointers(client: "MlflowClient", folder: Path) -> None:
    """Replaces each pointer in a downloaded folder with the files that it points to."""
    for path in sorted(folder.rglob("*.stored-in.json")):
        pointer = read_versioned_json(path, newest_version=1)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            try:
                fetched = Path(client.download_artifacts(pointer["run_id"], pointer["artifact"], scratch))
            except Exception as error:
                raise ModelError(
                    f"This run's model is stored in the MLflow run {pointer['run_id']}, which cannot give it "
                    f"({describe(error).splitlines()[0]}). Use the model in the cache, or run the job again."
                ) from None
            if fetched.is_dir():
                shutil.copytree(fetched, path.parent, dirs_exist_ok=True)
            else:
                shutil.copy2(fetched, path.parent)
        path.unlink()
