"""One episode of a run as `show` presents it: a picture of one view, and the answers to all its views."""

import contextlib
import os
from pathlib import Path

from gr_runner.config.views import metric_suffix
from gr_runner.errors import ConfigError, did_you_mean, shortened
from gr_runner.plotting.episode import wide_picture
from gr_runner.plotting.fonts import missing_font_warning
from gr_runner.report.loading.episodes import Answer, StoredEpisodes
from gr_runner.report.loading.runs import View
from gr_runner.report.rendering.notebook import NotebookOutput
from gr_runner.storage.layout import RunFolder
from gr_runner.storage.trust.gate import Gate
from gr_runner.tools import console
from gr_runner.tools.files import require_writable
from gr_runner.tools.ownership import WrittenFiles

_MOST_LISTED_VIEWS, _LONGEST_CELL = 30, 42
_HEADER = ["view", "goal", "answer", "belief in it", ""]


class ShownEpisode:
    """Displays itself in a notebook. Printed, it gives the answers as text.

    Attributes:
        episode, view: The number of the episode, and the name of the view that is drawn, such as `prefix/50`.
        png: The picture.
    """

    def __init__(self, folder: RunFolder, gate: Gate, typed_episode: str | None, typed_view: str | None) -> None:
        with contextlib.closing(gate):
            episodes = StoredEpisodes(folder, gate)
            self.episode, view = _choose(episodes, typed_episode, typed_view)
            observed = episodes.observed(self.episode, view)
            answers = episodes.answers.of_episode(self.episode) if episodes.answers else []
            title = episodes.name_of(self.episode)
            if observed.truth is not None:
                title += f", toward {episodes.label(observed.truth)}"
            title += "".join(f". The answer: {episodes.answer_label(each)}" for each in answers if each.view == view)
            self.view, self.png = metric_suffix(view), wide_picture(observed, title)
        if warning := missing_font_warning([title, *observed.names.values(), *(episodes.dataset.vocabulary or ())]):
            console.warn(warning)
        self._caption = f"{title}, from {self.view}."
        self._rows = [_row(episodes, answer) for answer in answers] if 1 < len(answers) <= _MOST_LISTED_VIEWS else []
        failures = episodes.answers and episodes.answers.failure_note
        self._notes = [f"In this run, {failures}"] if failures else []

    def save(self, file: str | os.PathLike[str]) -> None:
        """Writes the picture. It replaces only a file that `show` wrote."""
        out = Path(file).expanduser()
        if out.suffix.lower() != ".png":
            raise ConfigError(f"The picture cannot be saved as {out}. Give a name that ends in .png.")
        require_writable(out.parent, "--out")
        with WrittenFiles(out.parent, "show").replacing() as scratch:
            (scratch / out.name).write_bytes(self.png)

    def __repr__(self) -> str:
        return "\n".join([self._caption, *([console.table(_HEADER, self._rows)] if self._rows else []), *self._notes])

    def _repr_png_(self) -> bytes:
        return self.png

    def _repr_html_(self) -> str:
        return NotebookOutput(self._caption, self._notes, _HEADER, self._rows, self.png).html()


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
        raise ConfigError(f"This run has no view {typed_view}. It has {listed}.")
    return episode, views[typed_view]


def _number_of(episodes: StoredEpisodes, typed: str) -> int:
    """A number comes first, since tracks are often named by other numbers. The picture's title gives both."""
    rows = episodes.dataset.episodes
    if typed.isdecimal() and int(typed) < len(rows):
        return int(typed)
    names = {row["name"]: number for number, row in enumerate(rows) if row.get("name")}
    if typed not in names:
        or_a_name = f", or an episode's name.{did_you_mean(typed, names)}" if names else "."
        raise ConfigError(f"There is no episode {typed}. Give a number from 0 to {len(rows) - 1}{or_a_name}")
    return names[typed]
