"""Cached models whose key release 0.2 worked out differently."""

import json
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from gr_runner.tools.files import json_digest


def copy_to_current_keys(cache: Path, keys: Iterable[str]) -> None:
    """Make these models of a stored run available under the keys that the same settings have today.

    Release 0.2 put some hyperparameters that a model inherited through `train.init_from` into its key.
    """
    for key in keys:
        manifest = cache / Path(key).name / "manifest.json"
        spec = json.loads(manifest.read_text(encoding="utf-8")).get("spec", {}) if manifest.is_file() else {}
        if spec.pop("inherited", None) and not (current := cache / json_digest(spec)).exists():
            with tempfile.TemporaryDirectory(prefix=".", dir=cache) as scratch:
                shutil.copytree(manifest.parent, Path(scratch, "copy")).rename(current)
