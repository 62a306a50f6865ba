"""`gr-runner export`: a dataset in another format."""

import argparse
from pathlib import Path

from gr_runner.commands.arguments import add_run, run_folder, store_of
from gr_runner.tools import console
from gr_runner.tools.files import require_writable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--out", required=True, metavar="DIR")
    parser.add_argument("--format", required=True, type=str.lower, choices=("csv", "npz", "minari"))


def execute(arguments: argparse.Namespace) -> int:
    from gr_runner.dataset import export as formats
    from gr_runner.dataset.reader import Dataset

    dataset = Dataset(run_folder(arguments.run, store_of(arguments)))
    require_writable(out := Path(arguments.out).expanduser(), "--out")
    console.say(formats.export(dataset, arguments.format, out))
    return 0
