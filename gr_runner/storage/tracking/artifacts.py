"""Uploads and downloads the files of one MLflow run.

In a local folder of artifacts, equal models and datasets are hard links to one copy. So many runs cost the space of
one, and each stays whole when another is deleted.

For a server, names are quoted here, because MLflow's client puts them into URLs as they are. The server refuses `#`
even when quoted, and reads `%20` as a space however often it is quoted. Those characters are stored as signs that look
like them, and are put back on download.
"""

import contextlib
import os
import re
import shutil
import tempfile
import urllib.request
from pathlib import Path
from typing import TYPE_CHECKING

from gr_runner.tools.files import file_digest, replace, replacing

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

MODEL_FOLDER = "model"
COPIES_FOLDER = ".stored-once"
"""Holds the common copies, beside the runs' own folders. Deleting it loses nothing."""
_CHANGED_BY_THE_SERVER = re.compile(r"#|%(?=[0-9a-fA-F]{2})|\?(?=/|$)")
_LOOKALIKES = {"#": "\N{VIEWDATA SQUARE}", "%": "\N{COMMERCIAL MINUS SIGN}", "?": "\N{INTERROBANG}"}
_ORIGINALS = str.maketrans({lookalike: original for original, lookalike in _LOOKALIKES.items()})


class Artifacts:
    def __init__(self, client: "MlflowClient", run: "Run") -> None:
        self._client, self._run_id, uri = client, run.info.run_id, run.info.artifact_uri
        self._local_folder = Path(uri) if uri.startswith("/") else None
        if uri.startswith("file:///"):
            self._local_folder = Path(urllib.request.url2pathname(uri.removeprefix("file://")))
        self._stored_name = _name_in_url if uri.startswith(("mlflow-artifacts:", "http:", "https:")) else str

    def upload(self, source: Path, folder: str) -> None:
        if self._local_folder is not None:
            store_locally(source, self._local_folder, folder)
            return
        with tempfile.TemporaryDirectory() as scratch:
            if (name := self._stored_name(source.name)) != source.name:  # The client takes the name from the file.
                source = shutil.copyfile(source, Path(scratch, name))
            self._client.log_artifact(self._run_id, str(source), self._stored_name(folder) or None)

    def names(self, folder: str | None = None) -> list[str]:
        """The path of every file among the artifacts."""
        if (local := self._local_folder) is not None:
            return [path.relative_to(local).as_posix() for path in local.rglob("*") if path.is_file()]
        names: list[str] = []
        for item in self._client.list_artifacts(self._run_id, folder):
            names += self.names(item.path) if item.is_dir else [item.path.translate(_ORIGINALS)]
        return names

    def download(self, names: list[str], target: Path) -> None:
        """Puts each of these files at the same path below `target`."""
        for name in names:
            with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
                if self._local_folder is not None:
                    fetched = shutil.copy2(self._local_folder / name, scratch)
                else:
                    fetched = self._client.download_artifacts(self._run_id, self._stored_name(name), scratch)
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                replace(Path(fetched), target / name)


def store_locally(source: Path, artifacts: Path, folder: str) -> None:
    """Puts one file into a folder of a run's `artifacts`."""
    (artifacts / folder).mkdir(parents=True, exist_ok=True)
    with replacing(artifacts / folder / source.name) as scratch:
        if folder.partition("/")[0] in (MODEL_FOLDER, "dataset"):
            _link_to_common_copy(source, artifacts.parents[1] / COPIES_FOLDER, scratch)
        else:
            shutil.copy2(source, scratch)


def _link_to_common_copy(source: Path, copies: Path, link: Path) -> None:
    """`source` itself is never linked to, since it may be edited. A file system without links gets a plain copy."""
    copy = copies / file_digest(source)
    with contextlib.suppress(OSError):  # There is no common copy yet, or it has as many links as a file can have.
        if file_digest(copy) == copy.name:
            os.link(copy, link)
            return
    shutil.copy2(source, link)
    with contextlib.suppress(OSError):
        copies.mkdir(exist_ok=True)
        with replacing(copy) as scratch:
            os.link(link, scratch)


def _name_in_url(name: str) -> str:
    stored = _CHANGED_BY_THE_SERVER.sub(lambda found: _LOOKALIKES[found[0]], name)
    return stored.replace("%", "%25").replace("?", "%3F")
