"""`gr-runner export`: a dataset in another format."""

import argparse
from pathlib import Path

from gr_runner.cli.arguments import add_run, add_trust_code, gate_of, run_folder, store_of
from gr_runner.tools import console
from gr_runner.tools.files import require_writable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add_trust_code(parser)
    parser.add_argument("--out", required=True, metavar="DIR")
    parser.add_argument("--format", required=True, type=str.lower, choices=("csv", "npz", "minari"))


def execute(arguments: argparse.Namespace) -> int:
    from gr_runner.data import export as formats
    from gr_runner.data.dataset import Dataset

    dataset = Dataset(run_folder(arguments.run, store_of(arguments)), gate=gate_of(arguments))
    dataset.selections(0)  # A mode that may not run is refused before anything is written.
    require_writable(out := Path(arguments.out).expanduser(), "--out")
    console.say(formats.export(dataset, arguments.format, out))
    return 0
