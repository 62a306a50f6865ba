"""Pictures of the recognizers' most confident mistakes."""

import collections
import math
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from gr_runner.errors import describe
from gr_runner.plotting.episode import narrow_picture
from gr_runner.report.loading.episodes import Answer, Answers, StoredEpisodes
from gr_runner.report.loading.runs import Group, StoredRun, metric_suffix
from gr_runner.report.rendering.media import data_uri
from gr_runner.report.rendering.names import Names
from gr_runner.storage.trust.gate import Gate, UntrustedCodeError

_PICTURES = 6
"""In all; but each recognizer gets one."""


class Mistake(NamedTuple):
    group: Group
    run: StoredRun
    answer: Answer


class Exhibit(NamedTuple):
    uri: str | None
    caption: str
    command: str


def gallery(groups: Sequence[Group], names: Names) -> list[Exhibit]:
    """Each recognizer's are chosen apart, since only probabilities say how confident an answer is across methods."""
    by_recognizer: dict[str, list[Mistake]] = collections.defaultdict(list)
    for group in groups:
        for run in group.runs:
            if answers := Answers.if_any(run.folder):
                found = [Mistake(group, run, answer) for answer in answers.mistakes(_PICTURES)]
                by_recognizer[run.config["recognizer.name"]] += found
    share = math.ceil(_PICTURES / max(1, len(by_recognizer)))
    return [_exhibit(each, names) for found in by_recognizer.values() for each in _worst(found)[:share]]


def _worst(mistakes: Sequence[Mistake]) -> list[Mistake]:
    """Of those that confuse the same two goals in one environment, only the most confident."""
    worst: dict[object, Mistake] = {}
    for each in sorted(mistakes, key=lambda each: -each.answer.confidence):
        worst.setdefault((each.run.config["env.name"], each.answer.truth, each.answer.best[0]), each)
    return list(worst.values())


def _exhibit(mistake: Mistake, names: Names) -> Exhibit:
    group, run, answer = mistake
    source = ", ".join(filter(None, [names.label(group.values), f"seed {run.seed[0]}"]))
    command = shlex.join(
        [
            "gr-runner",
            "show",
            str(run.directory),
            "--episode",
            str(answer.episode),
            "--view",
            metric_suffix(answer.view),
        ]
    )
    try:
        episodes = StoredEpisodes(run.folder, Gate())
        picture = narrow_picture(episodes.observed(answer.episode, answer.view))
    except UntrustedCodeError:
        return Exhibit(None, f"{source}. Drawing it would run its author's code, which needs --trust-code.", command)
    except Exception as error:  # A map's own drawing may fail in any way, and that must not cost the report.
        return Exhibit(None, f"{source}. It cannot be drawn: {describe(error).splitlines()[0]}", command)
    said = f"the answer was {episodes.answer_label(answer)}, and the goal {episodes.label(answer.truth)}"
    caption = f"{source}. {episodes.name_of(answer.episode)}: {said}."
    return Exhibit(data_uri(picture, "image/png"), caption, command)
