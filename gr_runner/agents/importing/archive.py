"""Opens a Stable-Baselines3 zip. Its size is checked first, and its pickles are read as data unless it is trusted."""

import base64
import contextlib
import io
import json
import pickle
import zipfile
import zlib
from pathlib import Path
from typing import Any

from gymnasium import Space

from gr_runner.agents.importing import inert_pickle
from gr_runner.agents.network_size import MAX_MODEL_BYTES
from gr_runner.errors import ModelError
from gr_runner.types import Json

MAX_METADATA_BYTES = 256 * 2**20

_ALGORITHM_OF_MODULE = {
    "stable_baselines3.sac.policies": "sac",
    "stable_baselines3.td3.policies": "td3",
    "stable_baselines3.dqn.policies": "dqn",
    "stable_baselines3.common.policies": "a2c",
    "sb3_contrib.tqc.policies": "tqc",
    "sb3_contrib.crossq.policies": "crossq",
    "sb3_contrib.qrdqn.policies": "qrdqn",
    "sb3_contrib.ars.policies": "ars",
    "sb3_contrib.common.recurrent.policies": "recurrent_ppo",
}


def needs_trust(path: Path, reason: str) -> ModelError:
    """The error for a file that could only be loaded by running its pickled code."""
    return ModelError(
        f"{path} cannot be rebuilt without running code that is pickled in it: {reason}. "
        "If you trust its author, set model.trust_pickle=true."
    )


def refuse_lfs_pointer(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(40).startswith(b"version https://git-lfs"):
            raise ModelError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository.")


def read_pickle(content: bytes, trusted: bool) -> Any:
    """A trusted pickle is read as data too if it fails to load, as when it needs the old `gym` package."""
    if trusted:
        with contextlib.suppress(Exception):
            return pickle.loads(content)
    return inert_pickle.read(content)


class Archive:
    """An SB3 zip. `data` has the model's attributes as JSON, in which each object is a pickle in base64."""

    def __init__(self, path: Path, trusted: bool) -> None:
        self.path, self.trusted = path, trusted
        refuse_lfs_pointer(path)
        try:
            with zipfile.ZipFile(path) as archive:
                self._check_contents(archive)
                self.data: Json = dict(json.loads(archive.read("data")))
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, TypeError):
            with path.open("rb") as file:
                starts_as_zip = file.read(2) == b"PK"
            if starts_as_zip:
                raise ModelError(f"{path} is a truncated or damaged zip. Copy or download it again.") from None
            raise ModelError(f"{path} is not an SB3 model zip.") from None

    def _check_contents(self, archive: zipfile.ZipFile) -> None:
        sizes = {member.filename: member.file_size for member in archive.infolist()}
        if sum(sizes.values()) > MAX_MODEL_BYTES or sizes.get("data", 0) > MAX_METADATA_BYTES:
            raise ModelError(
                f"{self.path} unpacks to {sum(sizes.values()):,} bytes, and the limit is {MAX_MODEL_BYTES:,} "
                f"({MAX_METADATA_BYTES:,} for its metadata). Save the model without its replay buffer."
            )
        if not {"data", "policy.pth"} <= set(sizes):
            raise ModelError(f"{self.path} is a zip, but not an SB3 model: it has no `data` and `policy.pth`.")

    def value(self, name: str) -> Any:
        """An attribute of the model. In a trusted file, this runs its pickle."""
        return self._parsed(name, self.trusted)

    def record(self, name: str) -> Any:
        """An attribute of the model as data, with `Inert` records in place of objects, even in a trusted file."""
        return self._parsed(name, trusted=False)

    def spaces(self) -> tuple[Space, Space]:
        """The space of the network's inputs, after any preprocessing, and the action space."""
        try:
            observations, actions = self.value("observation_space"), self.value("action_space")
            return inert_pickle.rebuild_space(observations), inert_pickle.rebuild_space(actions)
        except ValueError as error:
            raise needs_trust(self.path, str(error)) from None

    def _parsed(self, name: str, trusted: bool) -> Any:
        item = self.data.get(name)
        if not (isinstance(item, dict) and ":serialized:" in item):
            return item
        try:
            return read_pickle(base64.b64decode(item[":serialized:"]), trusted)
        except Exception as error:
            raise needs_trust(self.path, f"its {name} cannot be read as data ({error})") from None

    def tensors(self, member: str) -> Any:
        """Load one of the zip's `.pth` files with torch."""
        import torch

        try:
            with zipfile.ZipFile(self.path) as archive:
                content = io.BytesIO(archive.read(member))
            return torch.load(content, map_location="cpu", weights_only=not self.trusted)
        except pickle.UnpicklingError:
            raise needs_trust(self.path, f"{member} holds more than tensors") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, KeyError) as error:
            raise ModelError(f"{self.path} is damaged: {member} cannot be read ({error}). Copy it again.") from None

    @property
    def algorithm(self) -> str:
        """The algorithm's name. SB3 does not record it, so it is inferred from the policy class and the attributes."""
        policy = self.value("policy_class")
        is_real_class = self.trusted and isinstance(policy, type) and not inert_pickle.is_inert(policy)
        bases = policy.__mro__ if is_real_class else [policy]
        modules = [inert_pickle.origin(base)[0] for base in bases]
        family = next((_ALGORITHM_OF_MODULE[module] for module in modules if module in _ALGORITHM_OF_MODULE), None)
        if family is None and modules[0].startswith("sb3_contrib.common.maskable"):
            raise ModelError(f"{self.path} is a MaskablePPO agent, and action masks are not supported.")
        if family is None:
            raise needs_trust(self.path, "its policy is a class of its author's own")
        if family == "a2c" and "cg_max_steps" in self.data:
            return "trpo"
        if family == "a2c" and "n_epochs" in self.data:
            return "ppo"
        if family == "td3" and self.data.get("policy_delay") == 1 and self.data.get("target_noise_clip") == 0:
            return "ddpg"
        return family
