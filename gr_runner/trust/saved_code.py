"""The code that a stored folder needs: the user's own where it is present, and the saved copy only if they ask."""

import contextlib
import hashlib
import importlib
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType

from gr_runner.config.own_code import make_importable
from gr_runner.config.own_sources import own_sources
from gr_runner.errors import UserError
from gr_runner.records.layout import OWN_FOLDER
from gr_runner.records.record import RECORD_FILE
from gr_runner.records.sweep_index import SWEEP_FILE
from gr_runner.trust.modules import Trust
from gr_runner.trust.named_code import named_code
from gr_runner.types import Json


class UntrustedCodeError(UserError):
    def __init__(self, objections: Sequence[str], files: Mapping[str, Path]) -> None:
        """`files` are those to read, by their digests."""
        self.objections, self.files = objections, files
        lines = ["This folder names code that is not run unasked:", *(f"  {text}." for text in objections)]
        if files:
            lines += ["It holds these files. Read them, and add --trust-code to run them:"]
            lines += [f"  {path}" for path in files.values()]
            lines += ["Or give the folder with your own copy as --config-dir."]
        else:
            lines += ["Give the folder with the code as --config-dir. If you trust these names, add --trust-code."]
        super().__init__("\n".join(lines))

    @classmethod
    def of_all(cls, errors: Sequence["UntrustedCodeError"]) -> "UntrustedCodeError":
        files = {digest: path for error in reversed(errors) for digest, path in error.files.items()}
        return cls(list(dict.fromkeys(text for error in errors for text in error.objections)), files)


def saved_modules(record: Json) -> dict[str, str]:
    """The digest of each, by its name under `own_files/`."""
    return {name: digest for name, digest in record.get("own_files", {}).items() if name.endswith(".py")}


class Code(contextlib.ExitStack):
    """While it is open, the code of the runs that it admitted can be imported."""

    def __init__(self, config_dir: str | None = None, trusts_saved: bool = False) -> None:
        super().__init__()
        self.config_dir, self.trusts_saved = config_dir, trusts_saved
        self.generation = 0
        """Rises when a run needs another version of a module that an earlier one used."""
        self._copies: _Copies | None = None
        self.callback(self._drop_copies)

    def admit(self, folder: Path, record: Json, stored: Iterable[object]) -> None:
        """Raises UntrustedCodeError unless all that these configs and manifests name may run."""
        stored = list(stored)
        make_importable(self.config_dir)
        recorded = [None if self.config_dir else record.get("config_dir"), record.get("data_config_dir")]
        if self.trusts_saved:
            self._copy(folder, saved_modules(record))
            make_importable(*recorded)
            return
        config_dirs = [str(place) for place in (self.config_dir, *recorded) if place]
        trust = Trust(self._foreign(folder, config_dirs), config_dirs)
        objections = trust.objections(named for each in stored for named in named_code(each))
        reached = [source.path for source in own_sources(stored) if source.path and trust.is_foreign(source.path)]
        if objections := objections or [f"{path} would be imported" for path in reached]:
            files = {digest: folder / OWN_FOLDER / name for name, digest in saved_modules(record).items()}
            raise UntrustedCodeError(objections, files)

    def _foreign(self, folder: Path, config_dirs: Sequence[str]) -> list[Path]:
        """With any run or sweep that it, or a config folder, lies in. To type one as --config-dir is to trust it."""
        places = [folder.resolve(), *(Path(place).resolve() for place in config_dirs)]
        above = [each for place in places for each in place.parents]
        stored = [each for each in above if (each / SWEEP_FILE).exists() or (each / RECORD_FILE).exists()]
        typed = self.config_dir and Path(self.config_dir).resolve()
        return [place for place in (places[0], *stored) if not (typed and typed.is_relative_to(place))]

    def _copy(self, folder: Path, modules: Mapping[str, str]) -> None:
        contents = {name: _checked(folder / OWN_FOLDER, name, digest) for name, digest in modules.items()}
        if self._copies and (not contents or self._copies.contradicts(contents)):
            self._drop_copies()
        if contents:
            self._copies = self._copies or _Copies(comes_first=self.config_dir is None)
            self._copies.add(contents)

    def _drop_copies(self) -> None:
        if self._copies:
            self._copies.close()
            self._copies, self.generation = None, self.generation + 1


def _checked(folder: Path, name: str, digest: str) -> bytes:
    path = folder / name
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise UserError(f"{folder.parent / RECORD_FILE} lists {name}, which lies outside {OWN_FOLDER}. It is not run.")
    content = path.read_bytes() if path.is_file() else None
    if content is None or hashlib.sha256(content).hexdigest() != digest:
        problem = "is missing" if content is None else "is not what the run saved: it does not match its digest"
        raise UserError(f"{path} {problem}. Restore it, or give the code as --config-dir without --trust-code.")
    return content


class _Copies:
    """Imported from a scratch folder, so that only the files that were listed run, and no bytecode beside them."""

    def __init__(self, comes_first: bool) -> None:
        self._scratch, self._comes_first = tempfile.TemporaryDirectory(prefix="gr_runner-code-"), comes_first
        self._contents: dict[str, bytes] = {}
        self._displaced: dict[str, ModuleType] = {}
        sys.path.insert(0 if comes_first else len(sys.path), self._scratch.name)

    def contradicts(self, contents: Mapping[str, bytes]) -> bool:
        return any(self._contents.get(name, content) != content for name, content in contents.items())

    def add(self, contents: Mapping[str, bytes]) -> None:
        new = {name: content for name, content in contents.items() if name not in self._contents}
        if self._comes_first:
            self._displaced |= _forget(_packages(new) - _packages(self._contents))
        for name, content in new.items():
            (path := Path(self._scratch.name, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        self._contents |= new
        importlib.invalidate_caches()

    def close(self) -> None:
        _forget(_packages(self._contents))
        sys.modules.update(self._displaced)
        sys.path.remove(self._scratch.name)
        self._scratch.cleanup()


def _packages(names: Iterable[str]) -> set[str]:
    return {Path(name).parts[0].removesuffix(".py") for name in names} - {"__main__"}


def _forget(packages: set[str]) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in packages}
