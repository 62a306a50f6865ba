"""The commands that present results: `report` over many runs, and `show` for one episode."""

import argparse
from pathlib import Path

from gr_runner.cli.arguments import gate_of, store_of
from gr_runner.experiments.locating import find_results, find_run
from gr_runner.report.analysis.findings import ReportOptions
from gr_runner.report.rendering.shown_episode import ShownEpisode
from gr_runner.report.writing import write_report
from gr_runner.storage.layout import RunFolder
from gr_runner.tools import console
from gr_runner.tools.files import require_writable, slug


def report(arguments: argparse.Namespace) -> int:
    store, out = store_of(arguments), Path(arguments.out).expanduser()
    require_writable(out, "--out")
    paths, title = find_results(arguments.paths, store)
    title = arguments.title or title
    options = ReportOptions(arguments.pool, arguments.metric, arguments.view, arguments.name, arguments.compare, title)
    written = write_report(paths, out, options)
    console.say(f"{written.text}\n\nReport: {out / 'report.html'}")
    return 0


def show(arguments: argparse.Namespace) -> int:
    folder = RunFolder.found(find_run(arguments.run, store_of(arguments)))
    shown = ShownEpisode(folder, gate_of(arguments), arguments.episode, arguments.view)
    out = Path(arguments.out or folder.figures / f"episode-{shown.episode}_{slug(shown.view)}.png").expanduser()
    shown.save(out)
    console.say(f"{shown}\nPicture: {out}")
    return 0
