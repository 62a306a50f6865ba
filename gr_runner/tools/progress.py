"""Progress bars. A terminal shows each until it ends. In a notebook, all the bars of one call share one line."""

import contextlib
import logging
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from gr_runner.tools import console

_Bar = tqdm[Any] if TYPE_CHECKING else tqdm
_NOTEBOOK_OPTIONS = {"leave": True, "ncols": 100, "ascii": False, "mininterval": 0.5}


class _NotebookLine:
    """An output of the running cell that is replaced in place. It is plain text, so it needs no widgets."""

    def __init__(self) -> None:
        self.is_taken = False
        self._handle: Any = None

    def show(self, text: str) -> None:
        if self._handle is None:
            self._handle = sys.modules["IPython"].display.display({"text/plain": text}, raw=True, display_id=True)
        else:
            self._handle.update({"text/plain": text}, raw=True)


_lines: list[_NotebookLine] = []


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@contextlib.contextmanager
def one_line_in_notebook() -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        if in_notebook():
            _lines.append(_NotebookLine())
            undo.callback(_lines.pop)
            for logger in map(logging.getLogger, ("hydra", "hydra_plugins")):  # Launchers log a line for each job.
                undo.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.WARNING)
        yield


class Progress(_Bar):  # type: ignore[misc,valid-type]
    """Takes the arguments of `tqdm`. A notebook shows only the outermost of nested bars, and a log file none."""

    def __init__(self, iterable: Iterable[Any] | None = None, desc: str | None = None, **options: Any) -> None:
        self._line = _lines[0] if _lines and not _lines[0].is_taken else None
        if self._line:
            self._line.is_taken = True
            options |= {**_NOTEBOOK_OPTIONS, "file": console.null_stream(), "disable": False}
        super().__init__(iterable, desc, **{"leave": False, "disable": None} | options)

    def display(self, msg: str | None = None, pos: int | None = None) -> Any:
        return self._line.show(str(self)) if self._line else super().display(msg, pos)

    def close(self) -> None:
        super().close()
        if self._line:
            self._line.is_taken, self._line = False, None
