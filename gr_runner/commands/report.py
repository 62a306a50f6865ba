"""`gr-runner report`: tables and figures over runs."""

import argparse
from pathlib import Path

from gr_runner.commands.arguments import run_folder, store_of
from gr_runner.tools import console
from gr_runner.tools.files import require_writable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="run folders, sweep folders, or folders that hold them"
    )
    parser.add_argument("--out", required=True, metavar="DIR")
    parser.add_argument("--pool", action="append", default=[], metavar="KEY", help="average over this key, as strata")
    parser.add_argument("--metric", action="append", default=[], metavar="NAME", help="show these metrics")


def execute(arguments: argparse.Namespace) -> int:
    from gr_runner.report.page import write_report

    store = store_of(arguments)
    paths = [run_folder(path, store) for path in arguments.paths]
    require_writable(out := Path(arguments.out).expanduser(), "--out")
    written = write_report(paths, out, arguments.pool, arguments.metric)
    console.say(f"{written.text}\n\nReport: {out / 'report.html'}")
    return 0
