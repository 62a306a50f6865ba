"""The commands that present results: `report` over many runs, and `show` for one episode."""

import argparse
from pathlib import Path

from gr_runner.cli.arguments import gate_of, store_of
from gr_runner.experiments.locating import find_results, find_run
from gr_runner.report.analysis.findings import ReportOptions
from gr_runner.report.paper import write_requested
from gr_runner.report.rendering.shown_episode import ShownEpisode
from gr_runner.storage.layout import RunFolder
from gr_runner.tools import console
from gr_runner.tools.files import slug


def report(arguments: argparse.Namespace) -> int:
    paths, sweep_title = find_results(arguments.paths, store_of(arguments))
    rows, columns = ([key for word in each for key in word.split(",")] for each in (arguments.rows, arguments.columns))
    title = arguments.title or (None if rows or columns else sweep_title)
    options = ReportOptions(
        *(arguments.pool, arguments.metric, arguments.view, arguments.name, arguments.compare, title, rows, columns),
        *(arguments.focus, arguments.width, arguments.decimals, arguments.latex_labels),
    )
    console.say(write_requested(paths, Path(arguments.out).expanduser(), options).text)
    return 0


def show(arguments: argparse.Namespace) -> int:
    folder = RunFolder.found(find_run(arguments.run, store_of(arguments)))
    shown = ShownEpisode(folder, gate_of(arguments), arguments.episode, arguments.view)
    out = Path(arguments.out or folder.figures / f"episode-{shown.episode}_{slug(shown.view)}.png").expanduser()
    shown.save(out)
    console.say(f"{shown}\nPicture: {out}")
    return 0
