"""The files that the user's settings or source name. The audit hook misses what compiled code reads."""

import os
from collections.abc import Sequence
from pathlib import Path

from gr_runner.config.opened_files import digest_now, files_written_by, name_of, search_folders
from gr_runner.config.own_sources import Source, texts_in


class NamedFiles:
    """Make it before the work, and ask it afterwards: a file that has changed in between is an output."""

    def __init__(self, settings: object, sources: Sequence[Source]) -> None:
        self._sources, self._folders = sources, search_folders(sources)
        places = [(folder, text) for text in texts_in(settings) for folder in (Path(), *self._folders)]
        for source in sources:
            # A driving script is left out, since it also names the files that it writes between two runs.
            if source.path and source.module != "__main__":
                places += [(folder, text) for text in source.texts() for folder in (Path(), source.path.parent)]
        paths = {os.path.abspath(folder / os.path.expanduser(text)) for folder, text in places if "\0" not in text}
        self._change_times = {Path(path): os.stat(path).st_mtime_ns for path in paths if os.path.isfile(path)}

    def digests(self) -> dict[str, str]:
        no_inputs = files_written_by(self._sources) | {source.path for source in self._sources}
        return {
            name_of(path, self._folders): digest_now(path)
            for path, time in sorted(self._change_times.items())
            if path not in no_inputs and path.is_file() and path.stat().st_mtime_ns == time
        }
