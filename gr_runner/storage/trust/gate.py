"""The gate that every stored folder passes before any name in it is imported, or any folder put on `sys.path`."""

import contextlib
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from gr_runner.config.composer import make_importable
from gr_runner.errors import UserError
from gr_runner.storage.layout import OWN_FOLDER
from gr_runner.storage.trust.judge import Judge
from gr_runner.storage.trust.saved_code import start_importing, verified_copy
from gr_runner.storage.trust.stored_folder import StoredFolder


class UntrustedCodeError(UserError):
    def __init__(self, objections: Sequence[str], files: Mapping[str, Path]) -> None:
        """`files` are those to read, by their digests."""
        self.objections, self.files = objections, files
        lines = ["This folder names code that is not run unasked:", *(f"  {text}." for text in objections)]
        if files:
            lines += ["It holds these files. Read them first:", *(f"  {path}" for path in files.values())]
        lines += [
            "If you trust that code, add --trust-code (in Python, trust_code=True).",
            "Or give the folder with your own copy of it as --config-dir (in Python, config_dir=).",
        ]
        super().__init__("\n".join(lines))

    @classmethod
    def of_all(cls, errors: Sequence["UntrustedCodeError"]) -> "UntrustedCodeError":
        files = {digest: path for error in reversed(errors) for digest, path in error.files.items()}
        return cls(list(dict.fromkeys(text for error in errors for text in error.objections)), files)


class Gate:
    """Lets through the user's own code, and a library's class of the right kind. With `trusts_code`, anything."""

    def __init__(self, config_dir: str | None = None, trusts_code: bool = False) -> None:
        self.config_dir, self.trusts_code = config_dir, trusts_code
        self.saved_copy: Path | None = None
        """With `trusts_code`, the copy of the last admitted run's files that is being imported from."""
        self._importing = contextlib.ExitStack()

    def admit(self, folder: StoredFolder, stored: object) -> list[str]:
        """Makes importable what `stored` names, or raises UntrustedCodeError. It is any nest of dicts and lists.

        Returns the config folders that `folder` was made from, as far as they may be used.
        """
        make_importable(self.config_dir)
        if self.trusts_code:
            config_dirs = self._trust(folder)
        else:
            config_dirs = folder.own_config_dirs()
            if objections := Judge(folder, self.config_dir, config_dirs).objections(stored):
                modules = {name: digest for name, digest in folder.saved_files.items() if name.endswith(".py")}
                files = {digest: folder.path / OWN_FOLDER / name for name, digest in modules.items()}
                raise UntrustedCodeError(objections, files)
        return [str(config_dir) for config_dir in config_dirs]

    def close(self) -> None:
        """Forgets the modules that were imported from a run's saved files."""
        self._importing.close()
        self.saved_copy = None

    def _trust(self, folder: StoredFolder) -> list[Path]:
        copy = verified_copy(folder)
        if copy != self.saved_copy:
            self.close()
            self.saved_copy = copy
            if copy is not None and str(copy) not in sys.path:
                start_importing(copy, self.config_dir is None, self._importing)
        config_dirs = [*filter(None, [copy]), *folder.existing_config_dirs()]
        make_importable(*map(str, config_dirs), None if copy else str(folder.path.absolute()))
        return config_dirs
