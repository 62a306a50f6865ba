"""`gr-runner clean`: what is safe to delete under the output root, and with --yes its deletion."""

import argparse
import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from gr_runner.cli.arguments import store_of
from gr_runner.cli.output import short
from gr_runner.errors import ConfigError, UserError
from gr_runner.experiments.cleaning.leftovers import Leftover, Survey
from gr_runner.storage import holds
from gr_runner.storage.layout import IMPORTS_FOLDER
from gr_runner.tools import console
from gr_runner.tools.files import require_writable

_DAYS = 7
_MOST_REASONS = 10
_SIGNS_OF_A_ROOT = ("models/.locks", f"{IMPORTS_FOLDER}/.locks", ".running")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--yes", action="store_true", help="delete what is listed")
    parser.add_argument(
        "--older-than",
        type=float,
        default=_DAYS,
        metavar="DAYS",
        help=f"the age from which a reproduction or a download is old (default: {_DAYS})",
    )


def execute(arguments: argparse.Namespace) -> int:
    if not arguments.older_than >= 0:
        raise ConfigError(f"--older-than {arguments.older_than:g}: give a number of days, 0 or more.")
    store = store_of(arguments)
    _require_output_root(root := store.output_root)
    if arguments.yes:
        require_writable(root, "output_root")
    with holds.gate(root) if arguments.yes else contextlib.nullcontext():
        try:
            survey = Survey(store, arguments.older_than)
        except (UserError, OSError) as error:
            console.say(f"Nothing is safe to delete, since it is not known what is in use. {error}")
            return 0
        _print(survey)
        if not survey.deletable:
            console.say(f"Nothing to delete in {short(root)}.")
        elif not arguments.yes:
            console.say(f"Safe to delete: {_total(survey.deletable)}. Nothing was deleted; add --yes for that.")
        else:
            deleted = [leftover for leftover in survey.deletable if leftover.delete()]
            for folder in (leftover.folder for leftover in survey.deletable if leftover.folder.exists()):
                console.say(f"Not deleted: {short(folder)}. It has come into use, or may not be written to.")
            console.say(f"Deleted {_total(deleted)}.")
    return 0


def _require_output_root(root: Path) -> None:
    has_index = any(re.fullmatch("[0-9a-f]{16}", path.stem) for path in root.glob("finished/*.json"))
    if not has_index and not any((root / sign).is_dir() for sign in _SIGNS_OF_A_ROOT):
        problem = "is no output root: no run of gr_runner has used it" if root.exists() else "does not exist"
        raise ConfigError(f"{root} {problem}. Give the one that your runs had, as output_root=...")


def _print(survey: Survey) -> None:
    if rows := [[leftover.kind, _size([leftover]), short(leftover.folder)] for leftover in survey.deletable]:
        console.say(f"{console.table(['what', 'size', 'folder'], rows)}\n")
    for folder, reason in sorted(survey.kept.items())[:_MOST_REASONS]:
        console.say(f"Kept {short(folder)}. {reason}")
    if len(survey.kept) > _MOST_REASONS:
        console.say(f"And {len(survey.kept) - _MOST_REASONS} more like these.")


def _total(leftovers: Sequence[Leftover]) -> str:
    return f"{console.counted(len(leftovers), 'folder')}, {_size(leftovers)}"


def _size(leftovers: Sequence[Leftover]) -> str:
    size = sum(size for leftover in leftovers for size, _ in leftover.files.values())
    return f"{size} B" if size < 1000 else str(tqdm.format_sizeof(size, "B"))
