"""The pictures inside the page: the runs' own figures and videos, and the recognizers' most confident mistakes."""

import base64
import math
import shlex
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gr_runner.errors import describe
from gr_runner.plotting.episode import narrow_picture
from gr_runner.report.analysis.grouping import Group
from gr_runner.report.loading.episodes import Answer, Answers, StoredEpisodes
from gr_runner.report.loading.runs import StoredRun, metric_suffix
from gr_runner.report.rendering.names import Names
from gr_runner.storage.trust.gate import Gate, UntrustedCodeError

_MISTAKES = 6  # In all, but each recognizer gets at least one.
_MOST_BYTES = 25_000_000
_MOST_GROUPS = 24
_PICTURES = ("paths", "calibration", "belief", "confusion", "visits")


class RunMedia(NamedTuple):
    title: str
    pictures: dict[Path, bytes]
    video: bytes | None


class Mistake(NamedTuple):
    picture: bytes | None
    caption: str
    command: str
    """The `gr-runner show` command that draws it larger."""


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def png_width(png: bytes) -> int:
    return int.from_bytes(png[16:20], "big")  # The width follows the file's signature and the start of its header.


def run_media(groups: Sequence[Group], names: Names) -> list[RunMedia]:
    """The figures and the first video of each group's first run, as far as the page's size allows."""
    found, size, shown_datasets = [], 0, set()
    for group in groups[:: math.ceil(len(groups) / _MOST_GROUPS)]:
        run = group.runs[0]
        wanted = [name for name in _PICTURES if name != "paths" or run.summary.dataset_digest not in shown_datasets]
        shown_datasets.add(run.summary.dataset_digest)
        figures = [path for name in wanted if (path := run.folder.figures / f"{name}.png").is_file()]
        videos = sorted(run.folder.videos.glob("*.webm"))[:1]
        size += sum(path.stat().st_size for path in (*figures, *videos))
        if size > _MOST_BYTES:
            break
        if figures or videos:
            title = f"{names.label(group.values) or 'The first run'}, seed {run.config['seed']}"
            pictures = {path: path.read_bytes() for path in figures}
            found.append(RunMedia(title, pictures, videos[0].read_bytes() if videos else None))
    return found


def worst_mistakes(groups: Sequence[Group], names: Names) -> list[Mistake]:
    """For each recognizer, its most confident mistake for each pair of goals that it confused.

    Recognizers are ranked apart, since confidence cannot be compared between methods that give no probabilities.
    """
    by_recognizer: dict[str, list[tuple[Group, StoredRun, Answer]]] = defaultdict(list)
    for group in groups:
        for run in group.runs:
            if answers := Answers.if_any(run.folder):
                by_recognizer[run.text("recognizer.name")] += [(group, run, a) for a in answers.mistakes(_MISTAKES)]
    drawn = []
    for mistakes in by_recognizer.values():
        worst: dict[object, tuple[Group, StoredRun, Answer]] = {}
        for group, run, answer in sorted(mistakes, key=lambda mistake: -mistake[2].confidence):
            worst.setdefault((run.config["env.name"], answer.truth, answer.best[0]), (group, run, answer))
        shown = list(worst.values())[: math.ceil(_MISTAKES / len(by_recognizer))]
        drawn += [_draw(run, answer, names.label(group.values)) for group, run, answer in shown]
    return drawn


def _draw(run: StoredRun, answer: Answer, group_label: str) -> Mistake:
    source = ", ".join(filter(None, [group_label, f"seed {run.config['seed']}"]))
    flags = ["--episode", str(answer.episode), "--view", metric_suffix(answer.view)]
    command = shlex.join(["gr-runner", "show", str(run.directory), *flags])
    try:
        episodes = StoredEpisodes(run.folder, Gate())
        picture = narrow_picture(episodes.observed(answer.episode, answer.view))
    except UntrustedCodeError:
        return Mistake(None, f"{source}. Drawing it would run its author's code, which needs --trust-code.", command)
    except Exception as error:  # A domain's own drawing may fail in any way, and that must not cost the report.
        return Mistake(None, f"{source}. It cannot be drawn: {describe(error).splitlines()[0]}", command)
    outcome = f"the answer was {episodes.answer_label(answer)}, and the goal {episodes.label(answer.truth)}"
    return Mistake(picture, f"{source}. {episodes.name_of(answer.episode)}: {outcome}.", command)
