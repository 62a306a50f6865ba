"""Records the files that the user's code opens. Python's audit hook reports each one, and the stack shows the caller.

What a module has read is remembered for as long as the module stays imported, because the module may keep the content:
a sweep's worker runs many jobs with one import.
"""

import contextlib
import functools
import glob
import os
import sys
import threading
import traceback
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any, Literal, NamedTuple

from gr_runner.storage.provenance.own_sources import Source, texts_in
from gr_runner.storage.user_code import SAVED_AS, is_outside_libraries
from gr_runner.tools.files import file_digest, json_digest

MISSING = "missing"
"""In place of a digest: the code tried to open the file, and it was not there."""

_EVENTS = frozenset({"open", "os.rename", "os.listdir", "os.scandir"})
_WRITING = os.O_WRONLY | os.O_RDWR
_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/etc", "/usr", "/run")
_SIMULATING_AND_TRAINING = ("gr_runner.envs.", "gr_runner.agents.")

Occasion = Literal["import", "training", "other"]
"""When a file was read. "training" covers any call from a simulator or a trainer."""


class _Read(NamedTuple):
    digest: str
    occasions: frozenset[Occasion]
    is_argument: bool
    """Whether the job's settings named the file. A later job that does not name it does not depend on it."""


@dataclass
class _ModuleFiles:
    spec: object
    """The module's `__spec__`, which Python replaces when the module is imported again."""
    read: dict[Path, _Read] = field(default_factory=dict)
    written: set[Path] = field(default_factory=set)
    listed_folders: set[Path] = field(default_factory=set)


@dataclass
class _Watch:
    modules: dict[str, _ModuleFiles] = field(default_factory=dict)
    imported_earlier: dict[str, object] | None = None
    """The spec of each module that was imported before the hook was added. None until then."""
    config_dirs: list[Path] = field(default_factory=list)
    named_files: set[str] = field(default_factory=set)


_watch = _Watch()
_this_thread = threading.local()


def watch(config_dirs: Iterable[str | None], settings: object = None) -> None:
    """Starts recording for a job, before the user's code is imported. Python cannot remove the hook again."""
    _watch.config_dirs = [Path(folder) for folder in config_dirs if folder]
    _watch.named_files = {os.path.basename(text) for text in texts_in(settings)}
    if _watch.imported_earlier is None:
        _watch.imported_earlier = {name: _spec_of(name) for name in list(sys.modules)}
        sys.addaudithook(_on_event)


def files_read_by(sources: Sequence[Source], occasions: Iterable[Occasion] | None = None) -> dict[str, str]:
    """The digest that each file had when it was read, by the file's name. Files that the code wrote are left out."""
    for source in sources:
        _guess_earlier_reads(source)
    modules, folders = [_files_of(source.module) for source in sources], search_folders(sources)
    no_inputs = files_written_by(sources) | {source.path for source in sources}
    digests = {
        path: read.digest
        for module in modules
        for path, read in list(module.read.items())
        if path not in no_inputs
        and (occasions is None or not read.occasions.isdisjoint(occasions))
        and (not read.is_argument or path.name in _watch.named_files)
        and (path.exists() or any(map(path.is_relative_to, folders)))  # Otherwise it was a temporary file.
    }
    # Code that listed a folder, and read files of some kind there, would also read a new file of that kind.
    listed = set().union(*(module.listed_folders for module in modules))
    patterns = {path.with_name(f"*{path.suffix}") for path in digests if path.parent in listed}
    digests |= {pattern: digest_now(pattern) for pattern in patterns}
    return dict(sorted((name_of(path, folders), digest) for path, digest in digests.items()))


def files_written_by(sources: Sequence[Source]) -> set[Path]:
    return set().union(*(_files_of(source.module).written for source in sources))


def as_they_are_now(names: Iterable[str], sources: Sequence[Source]) -> dict[str, str]:
    """The digests on disk of files that `files_read_by` has named, perhaps in another process."""
    folders = search_folders(sources) or [Path()]

    def digest_of(name: str) -> str:
        return next((digest for folder in folders if (digest := digest_now(folder / name)) != MISSING), MISSING)

    return {name: digest_of(name) for name in names}


def search_folders(sources: Sequence[Source]) -> list[Path]:
    """The config folders, and those that these modules are imported from."""
    imported_from = [source.path.parents[source.name.count("/")] for source in sources if source.path]
    return list(dict.fromkeys([*_watch.config_dirs, *imported_from]))


def name_of(path: Path, folders: Sequence[Path]) -> str:
    """The path relative to one of the folders if possible, so that a project can be moved."""
    return next((path.relative_to(folder) for folder in folders if path.is_relative_to(folder)), path).as_posix()


def digest_now(path: Path) -> str:
    """The digest of a file's content. For a pattern such as `weights/*.npy`, that of the names which match."""
    if path.name.startswith("*"):
        names = sorted(name for name in glob.glob(path.name, root_dir=path.parent) if (path.parent / name).is_file())
        return json_digest(names) if names else MISSING
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return MISSING
    status = path.stat()
    return _digest_of_version(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.lru_cache(maxsize=4096)
def _digest_of_version(path: Path, *size_and_times: int) -> str:
    """Cached, so that a large file is hashed only once, however often it is opened."""
    return file_digest(path)


def _spec_of(module: str) -> object:
    # Asking a lazy module for an attribute would load it.
    with contextlib.suppress(AttributeError):
        return object.__getattribute__(sys.modules.get(module), "__spec__")
    return None


def _files_of(module: str) -> _ModuleFiles:
    if module not in _watch.modules or _watch.modules[module].spec is not _spec_of(module):
        _watch.modules[module] = _ModuleFiles(_spec_of(module))
    return _watch.modules[module]


def _guess_earlier_reads(source: Source) -> None:
    """A script may import a module before the hook exists. The files beside it that it names count as read then."""
    earlier = _watch.imported_earlier or {}
    if source.module in earlier and earlier.pop(source.module) is _spec_of(source.module) and source.path:
        for path in (
            Path(os.path.abspath(source.path.parent / text)) for text in source.string_constants(in_functions=False)
        ):
            if os.path.isfile(path):
                _note_read(source.module, path, "import")


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or getattr(_this_thread, "is_in_hook", False):
        return
    _this_thread.is_in_hook = True  # Taking a digest opens the file again.
    try:
        with contextlib.suppress(OSError, ValueError):  # The call that is audited will report a bad path itself.
            _note_event(event, arguments, sys._getframe().f_back)
    finally:
        _this_thread.is_in_hook = False


def _note_event(event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
    given = arguments[1] if event == "os.rename" else arguments[0]
    if frame is None or not isinstance(given, str | bytes | os.PathLike) or (caller := _caller(frame)) is None:
        return
    path, (module, occasion) = Path(os.path.abspath(os.fsdecode(given))), caller
    is_importing = _module_of(frame).startswith(("importlib", "_frozen_importlib"))
    if event == "os.rename" or (event == "open" and arguments[2] & _WRITING):
        _files_of(module).written.add(path)
    elif event == "open":
        _note_read(module, Path(source_from_cache(str(path))) if path.suffix == ".pyc" else path, occasion)
    elif not is_importing:
        _files_of(module).listed_folders.add(path)


def _note_read(module: str, path: Path, occasion: Occasion) -> None:
    if not is_outside_libraries(path) or (path.exists() and not path.is_file()):
        return
    beside_module = os.path.dirname(getattr(sys.modules.get(module), "__file__", None) or os.path.abspath(module))
    is_near = any(map(path.is_relative_to, [*_watch.config_dirs, Path(beside_module)]))
    # Libraries keep their settings and caches in hidden folders and in the system's.
    if is_near or not (any(map(path.is_relative_to, _SYSTEM_FOLDERS)) or "/." in path.as_posix()):
        read = _files_of(module).read
        occasions = (read[path].occasions if path in read else frozenset()) | {occasion}
        read[path] = _Read(digest_now(path), occasions, "import" not in occasions and path.name in _watch.named_files)


def _caller(innermost: FrameType) -> tuple[str, Occasion] | None:
    """Finds the user's module for which a file is being opened, by walking the stack outward.

    That is the module which is being imported, or else the one that gr_runner called. None if the file is opened for
    gr_runner itself, for a library's import, for a figure, or by a script outside any run.
    """
    called_module, our_reader = None, None
    own_frames: list[FrameType] = []
    our_callers: list[str] = []
    for frame, _ in traceback.walk_stack(innermost):
        module, is_top_level = _module_of(frame), frame.f_code.co_name == "<module>"
        if module.partition(".")[0] == "gr_runner":
            if called_module is None:
                our_reader = module
            else:
                our_callers.append(module)
        elif our_callers:
            continue
        elif module == "__main__" or _saved_as(frame) or _is_own(frame.f_globals.get("__file__")):
            # Our own reads, such as those of the model cache, count only if they serve a call like `load_agent`.
            if our_reader is not None and not our_reader.startswith("gr_runner.api."):
                return None
            if is_top_level and module != "__main__":
                return module, "import"
            called_module = module
            own_frames.append(frame)
        elif called_module is None and (is_top_level or module == "linecache"):  # A library's import, or a traceback.
            return None
    is_driving_script = not our_callers and threading.current_thread() is threading.main_thread()
    if (
        called_module is None
        or is_driving_script
        or any(name.startswith("gr_runner.plotting.") for name in our_callers)
    ):
        return None
    is_training = any(name.startswith(_SIMULATING_AND_TRAINING) for name in our_callers)
    return _subclass_module(own_frames) or called_module, "training" if is_training else "other"


def _subclass_module(own_frames: Sequence[FrameType]) -> str | None:
    """The subclass's module, if an inherited method is reading a file for it. `own_frames` are innermost first.

    Other subclasses do not depend on that file. But a file that a plain function of the base class's module reads
    counts for the base, since the function may cache it for all subclasses.
    """
    instance = own_frames[-1].f_locals.get("self")
    module = type(instance).__module__
    if instance is None or _saved_as(own_frames[-1]) or not _is_own(getattr(sys.modules.get(module), "__file__", None)):
        return None
    is_for_subclass = own_frames[0].f_locals.get("self") is instance or module in map(_module_of, own_frames)
    return module if is_for_subclass else None


def _module_of(frame: FrameType) -> str:
    return _saved_as(frame) or str(frame.f_globals.get("__name__"))


def _saved_as(frame: FrameType) -> str | None:
    """The code of a recognizer that was passed as an object counts as one module, wherever it was defined."""
    return frame.f_builtins.get(SAVED_AS)


@functools.cache
def _is_own(file: str | None) -> bool:
    return file is not None and is_outside_libraries(Path(file))
