"""The commands that present results: `report` over many runs, and `show` for one episode."""

import argparse
import contextlib
from pathlib import Path

from gr_runner.cli.arguments import gate_of, store_of
from gr_runner.config.views import metric_suffix
from gr_runner.errors import ConfigError, did_you_mean, shortened
from gr_runner.experiments.locating import find_results, find_run
from gr_runner.plotting.episode import wide_picture
from gr_runner.plotting.fonts import missing_font_warning
from gr_runner.report.analysis.findings import ReportOptions
from gr_runner.report.loading.episodes import Answer, StoredEpisodes
from gr_runner.report.loading.runs import View
from gr_runner.report.writing import write_report
from gr_runner.storage.layout import RunFolder
from gr_runner.tools import console
from gr_runner.tools.files import require_writable, slug
from gr_runner.tools.ownership import WrittenFiles

_MOST_LISTED_VIEWS, _LONGEST_CELL = 30, 42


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
    if arguments.out is not None and not arguments.out.lower().endswith(".png"):
        raise ConfigError(f"--out {arguments.out}: the picture is a PNG file. Give a name that ends in .png.")
    folder = RunFolder.found(find_run(arguments.run, store_of(arguments)))
    with contextlib.closing(gate_of(arguments)) as gate:
        episodes = StoredEpisodes(folder, gate)
        episode, view = _choose(episodes, arguments.episode, arguments.view)
        out = Path(arguments.out or folder.figures / f"episode-{episode}_{slug(metric_suffix(view))}.png").expanduser()
        require_writable(out.parent, "--out")
        observed = episodes.observed(episode, view)
        answers = episodes.answers.of_episode(episode) if episodes.answers else []
        title = episodes.name_of(episode)
        if observed.truth is not None:
            title += f", toward {episodes.label(observed.truth)}"
        title += "".join(f". The answer: {episodes.answer_label(answer)}" for answer in answers if answer.view == view)
        with WrittenFiles(out.parent, "show").replacing() as scratch:
            (scratch / out.name).write_bytes(wide_picture(observed, title))
    if warning := missing_font_warning([title, *observed.names.values(), *(episodes.dataset.vocabulary or ())]):
        console.warn(warning)
    console.say(f"{title}, from {metric_suffix(view)}.")
    if 1 < len(answers) <= _MOST_LISTED_VIEWS:
        rows = [_row(episodes, answer) for answer in answers]
        console.say(console.table(["view", "goal", "answer", "belief in it", ""], rows))
    if episodes.answers and episodes.answers.failure_note:
        console.say(f"In this run, {episodes.answers.failure_note}")
    console.say(f"Picture: {out}")
    return 0


def _row(episodes: StoredEpisodes, answer: Answer) -> list[str]:
    said, verdict = episodes.answer_label(answer), "" if answer.truth in answer.best else "wrong"
    goals = [shortened(label, _LONGEST_CELL) for label in (episodes.label(answer.truth), said)]
    return [metric_suffix(answer.view), *goals, "-" if answer.failure else f"{answer.confidence:.2f}", verdict]


def _choose(episodes: StoredEpisodes, typed_episode: str | None, typed_view: str | None) -> tuple[int, View]:
    """The episode and the view that were asked for. Whatever was not is taken from the most confident mistake."""
    episode = None if typed_episode is None else _number_of(episodes, typed_episode)
    worst = episodes.answers.mistakes(1, episode) if episodes.answers else []
    if episode is None:
        episode = worst[0].episode if worst else 0
    views = {metric_suffix(each[:2]): each[:2] for each in episodes.dataset.selections(episode)}
    if typed_view is None:
        return episode, worst[0].view if worst else next(iter(views.values()))
    if typed_view not in views:
        listed = ", ".join(list(views)[:_MOST_LISTED_VIEWS])
        raise ConfigError(f"--view {typed_view}: this run has no such view. It has {listed}.")
    return episode, views[typed_view]


def _number_of(episodes: StoredEpisodes, typed: str) -> int:
    """A number comes first, since tracks are often named by other numbers. The picture's title gives both."""
    rows = episodes.dataset.episodes
    if typed.isdecimal() and int(typed) < len(rows):
        return int(typed)
    names = {row["name"]: number for number, row in enumerate(rows) if row.get("name")}
    if typed not in names:
        or_a_name = f", or an episode's name.{did_you_mean(typed, names)}" if names else "."
        raise ConfigError(f"--episode {typed}: there is none. Give a number from 0 to {len(rows) - 1}{or_a_name}")
    return names[typed]
