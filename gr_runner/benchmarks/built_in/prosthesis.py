"""Ten people reach for three targets, and the readings of the sensors on their arms are turned into symbols.

`pmdata_P.zip` holds the cases of person P. In a case, `model/G.xes` has the traces toward goal G to learn from, and
`test/sas_plan.G` has one trace to score. The same symbol means something else in each case, so each case is a problem.
"""

import csv
import re
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from gr_runner.benchmarks.record import Benchmark, Condition, Folders, Metric, Part, Published, Repository, setting
from gr_runner.errors import UserError
from gr_runner.tools.files import reading

_PEOPLE = [str(person) for person in range(1, 11)]
_TUNING_PEOPLE = _PEOPLE[:5]
_PAPER = (
    "Su, Yu, Lipovetzky, Mohammadi, Oetomo, Polyvyanyy, Sardina, Tan and van Beest, Data-Driven Goal Recognition in "
    "Transhumeral Prostheses Using Process Mining Techniques, ICPM 2023"
)
_MEMBER = re.compile(r"(?:[^/]+/)?case_(?P<case>\d+)/(?:model/(?P<train>\d+)\.xes|test/sas_plan\.(?P<test>\d+))")
_MAX_BYTES = 10_000_000  # Of one file in an archive. The real ones hold under 100 kB.
_FIX = "Restore the archive, or leave out --source."

Trace = list[str]


def _row(method: str, files: str, accuracies: Sequence[float], difference: str = "") -> Published:
    values: dict[str, dict[Metric, float]] = {
        person: {"accuracy": each} for person, each in zip(_PEOPLE, accuracies, strict=True)
    }
    return Published(method, f"{_PAPER}. Scored from {files} in the benchmark's repository", values, difference)


BENCHMARK = Benchmark(
    title="Reaching with an arm prosthesis",
    protocol="Each person has 30 cases. In each, a method learns from 29 traces toward each of three targets, and is "
    "asked about one more toward each. A trace of n symbols is cut after ⌈fn⌉ of them, for f = 0.1, 0.3, 0.5 and 0.7.",
    parts=[Part(person, [f"pmdata_{person}.zip"], person in _TUNING_PEOPLE) for person in _PEOPLE],
    citation=_PAPER,
    licence="MIT",
    repository=Repository(
        "https://github.com/zihangs/target_poses_recognition_pm", "a71c1142e911ff94fa349d59ce7716ef0d6c899e"
    ),
    unit="person",
    recognizers=("sequence", "action_counts"),
    published=[
        _row(
            "Process mining's likeliest goal",
            "the column Prob of pm/f1_def_results_P.csv",
            [0.4653, 0.3935, 0.5486, 0.4606, 0.5995, 0.4630, 0.4454, 0.4907, 0.3759, 0.6838],
            "The authors answer with a set of goals. This row takes only their likeliest goal, which scores higher.",
        ),
        _row(
            "Process mining",
            "the column Results of pm/f1_def_results_P.csv",
            [0.4787, 0.3801, 0.4759, 0.3907, 0.5565, 0.4417, 0.4250, 0.4856, 0.3769, 0.6074],
            "An answer is a set of likely goals, which are scored as ties.",
        ),
        _row(
            "LSTM",
            "lstm/lstm_sub_P.csv",
            [0.4750, 0.3250, 0.3250, 0.4278, 0.4444, 0.3639, 0.4083, 0.4556, 0.4028, 0.4944],
            "It gets the sensors' readings in place of the symbols.",
        ),
        _row(
            "Linear discriminant analysis",
            "lda/static_lda_sub_P.csv",
            [0.4639, 0.2944, 0.3333, 0.4472, 0.2889, 0.4278, 0.4222, 0.4722, 0.4056, 0.3389],
            "It gets the sensors' readings at a view's last step, and learns from the ends of the scored traces.",
        ),
    ],
)


def read(part: Part, folders: Folders) -> list[Condition]:
    traces = _traces_in(folders.source / part.paths[0])
    for split in ("train", "test"):
        with (folders.converted / f"{split}.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["problem", "case", "goal", "action"])
            for (case, goal), by_split in sorted(traces.items()):
                for number, trace in enumerate(by_split[split]):
                    writer.writerows([case, f"{split}-{goal}-{number}", goal, symbol] for symbol in trace)
    overrides = [
        setting("data.path", folders.converted / "test.csv"),
        setting("data.train", folders.converted / "train.csv"),
        "data.columns.problem=problem",
        "observe.modes=[prefix]",
        "observe.fractions=[0.1,0.3,0.5,0.7]",
        "observe.rounding=up",
    ]
    return [Condition(overrides, unit=part.name)]


def _traces_in(path: Path) -> dict[tuple[str, str], dict[str, list[Trace]]]:
    """For each case and goal, its traces under `train` and under `test`."""
    traces: dict[tuple[str, str], dict[str, list[Trace]]] = defaultdict(dict)
    with reading(path, _FIX), zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if found := _MEMBER.fullmatch(member.filename):
                split = "train" if found["train"] else "test"
                traces[found["case"], found[split]][split] = _read_member(archive, member, split)
    if not traces:
        raise UserError(f"{path} holds no case, such as case_0/model/0.xes with case_0/test/sas_plan.0. {_FIX}")
    goals = sorted({goal for _, goal in traces})
    for case in sorted({case for case, _ in traces}):
        for goal in goals:
            if len(traces[case, goal]) < 2:
                raise UserError(f"{path}: case_{case} needs both model/{goal}.xes and test/sas_plan.{goal}. {_FIX}")
    return traces


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, split: str) -> list[Trace]:
    from defusedxml.ElementTree import ParseError, fromstring  # Listing benchmarks does without it.

    place = f"{archive.filename}: {member.filename}"
    if member.file_size > _MAX_BYTES:
        raise UserError(f"{place} holds more than {_MAX_BYTES // 10**6} MB, which is the limit. {_FIX}")
    with reading(place, _FIX, ParseError):
        text = archive.read(member).decode("utf-8-sig")
        if split == "test":
            traces = [[symbol for line in text.splitlines() for symbol in line.partition(";")[0].split()]]
        else:
            names = "{*}event/{*}string[@key='concept:name']"
            found = fromstring(text).iterfind("{*}trace")
            traces = [[name.get("value", "") for name in trace.iterfind(names)] for trace in found]
    if not traces or not all(trace and all(map(str.isdigit, trace)) for trace in traces):
        raise UserError(f"{place} must hold traces of one or more symbols, each a whole number. {_FIX}")
    return traces
