"""The runs' own figures and videos, inside the page."""

import base64
import math
from collections.abc import Sequence
from typing import NamedTuple

from gr_runner.report.loading.runs import Group

_MOST_BYTES = 25_000_000
_MOST_GROUPS = 24
_CAPTIONS = {
    "paths": "The episodes' paths, by goal.",
    "calibration": "How often the recognizer is right, by how sure it is.",
    "belief": "The belief in each goal as an episode unfolds.",
    "confusion": "The answers that were given for each true goal.",
    "visits": "Where the agent went while it trained.",
}


class Medium(NamedTuple):
    uri: str
    caption: str
    is_video: bool = False


class RunMedia(NamedTuple):
    group: Group
    seed: int
    media: list[Medium]


def showings(groups: Sequence[Group]) -> list[RunMedia]:
    """The first run of each group, as far as the page's size allows."""
    found, size, seen = [], 0, set()
    for each in groups[:: math.ceil(len(groups) / _MOST_GROUPS)]:
        run = each.runs[0]
        names = [name for name in _CAPTIONS if name != "paths" or run.summary.dataset_digest not in seen]
        pictures = [path for name in names if (path := run.folder.figures / f"{name}.png").is_file()]
        videos = sorted(run.folder.videos.glob("*.webm"))[:1]
        size += sum(path.stat().st_size for path in (*pictures, *videos))
        if size > _MOST_BYTES:
            break
        seen.add(run.summary.dataset_digest)
        media = [Medium(data_uri(path.read_bytes(), "image/png"), _CAPTIONS[path.stem]) for path in pictures]
        media += [Medium(data_uri(path.read_bytes(), "video/webm"), "One episode.", is_video=True) for path in videos]
        found.append(RunMedia(each, run.seed[0], media))
    return [showing for showing in found if showing.media]


def data_uri(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
