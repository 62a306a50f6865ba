"""`gr-runner clean`: what is safe to delete under the output root, and with --yes its deletion."""

import argparse
from collections.abc import Sequence

from tqdm import tqdm

from gr_runner.cleaning.cleaner import Cleaner
from gr_runner.cleaning.contents import freed_bytes
from gr_runner.cleaning.leftovers import Kind, Leftover
from gr_runner.commands.arguments import store_of
from gr_runner.commands.output import short
from gr_runner.errors import ConfigError
from gr_runner.tools import console
from gr_runner.tools.files import require_writable

_DAYS = 7
_MOST_REASONS = 10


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
    cleaner = Cleaner(store_of(arguments), arguments.older_than)
    if arguments.yes:
        require_writable(cleaner.root, "output_root")
    survey = cleaner.survey()
    listed = sorted(survey.deletable, key=lambda leftover: list(Kind).index(leftover.kind))
    if listed:
        sizes = freed_bytes([leftover.contents for leftover in listed])
        rows = [[e.kind.value, _size(size), short(e.path), e.note] for e, size in zip(listed, sizes, strict=True)]
        console.say(f"{console.table(['what', 'size', 'folder', ''], rows)}\n")
    _print_some([f"Kept {short(path)}. {reason}" for path, reason in sorted(survey.spared.items())])
    _print_some([f"Some leftovers are kept. {doubt}" for doubt in survey.doubts])

    if not listed:
        console.say(f"Nothing to delete in {short(cleaner.root)}.")
    elif not arguments.yes:
        console.say(f"Safe to delete: {_total(listed)}. Nothing was deleted; add --yes for that.")
    else:
        deleted = cleaner.delete(listed)
        for leftover in (leftover for leftover in listed if leftover not in deleted):
            console.say(f"Not deleted: {short(leftover.path)}. It has come into use, or may not be written to.")
        console.say(f"Deleted {_total(deleted)}.")
    return 0


def _print_some(lines: list[str]) -> None:
    for line in lines[:_MOST_REASONS]:
        console.say(line)
    if len(lines) > _MOST_REASONS:
        console.say(f"And {len(lines) - _MOST_REASONS} more like these.")


def _total(leftovers: Sequence[Leftover]) -> str:
    size = sum(freed_bytes([leftover.contents for leftover in leftovers]))
    return f"{console.counted(len(leftovers), 'folder')}, {_size(size)}"


def _size(size: int) -> str:
    return f"{size} B" if size < 1000 else str(tqdm.format_sizeof(size, "B"))
