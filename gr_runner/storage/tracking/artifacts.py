"""The files of one MLflow run, under their own names.

MLflow's client puts a name into a URL without quoting it, so that is done here. Its server refuses `#` even when
quoted, and takes `%20` for a space however often it is quoted. Those characters are stored as signs that look like
them, and are put back by `download`.
"""

import re
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from gr_runner.storage.tracking import stored_once
from gr_runner.tools.files import replace

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

_SHARED_FOLDERS = (stored_once.MODEL_FOLDER, "dataset")
_CHANGED_BY_THE_SERVER = re.compile(r"#|%(?=[0-9a-fA-F]{2})|\?(?=/|$)")
_LOOKALIKES = {"#": "\N{VIEWDATA SQUARE}", "%": "\N{COMMERCIAL MINUS SIGN}", "?": "\N{INTERROBANG}"}
_ORIGINALS = str.maketrans({lookalike: original for original, lookalike in _LOOKALIKES.items()})


def name_in_url(name: str) -> str:
    stored = _CHANGED_BY_THE_SERVER.sub(lambda found: _LOOKALIKES[found[0]], name)
    return stored.replace("%", "%25").replace("?", "%3F")


class Artifacts:
    def __init__(self, client: "MlflowClient", run: "Run") -> None:
        self._client, self._run_id = client, run.info.run_id
        self._folder = stored_once.local_folder(run.info.artifact_uri)
        is_behind_server = run.info.artifact_uri.startswith(("mlflow-artifacts:", "http:", "https:"))
        self._address = name_in_url if is_behind_server else str

    def upload(self, source: Path, folder: str) -> None:
        if self._folder is not None:
            stored_once.store_locally(source, self._folder, folder, folder.partition("/")[0] in _SHARED_FOLDERS)
            return
        with tempfile.TemporaryDirectory() as scratch:
            if (name := self._address(source.name)) != source.name:  # The client takes the name from the file.
                source = shutil.copyfile(source, Path(scratch, name))
            self._client.log_artifact(self._run_id, str(source), self._address(folder) or None)

    def sizes(self, folder: str | None = None) -> dict[str, int]:
        """The bytes of every file, by its path among the artifacts."""
        if self._folder is not None:
            files = (path for path in self._folder.rglob("*") if path.is_file())
            return {path.relative_to(self._folder).as_posix(): path.stat().st_size for path in files}
        sizes: dict[str, int] = {}
        for item in self._client.list_artifacts(self._run_id, folder):
            sizes |= self.sizes(item.path) if item.is_dir else {item.path.translate(_ORIGINALS): item.file_size or 0}
        return sizes

    def download(self, artifact: str, target: Path) -> None:
        """A file or a folder, to the same path below `target`. The empty path stands for all of them."""
        names = [name for name in self.sizes() if Path(name).is_relative_to(artifact)]
        if not names:
            raise FileNotFoundError("there is no such artifact")
        self.download_files(names, target)

    def download_files(self, names: list[str], target: Path) -> None:
        for name in names:
            with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
                if self._folder is not None:
                    fetched = shutil.copy2(self._folder / name, scratch)
                else:
                    fetched = self._client.download_artifacts(self._run_id, self._address(name), scratch)
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                replace(Path(fetched), target / name)
