"""What `pddl`, `pddl_noisy` and `pddl_online` share: the source, the domains and the table of published figures."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from gr_runner.benchmarks.record import Benchmark, Condition, Metric, Part, Published, Repository, setting
from gr_runner.errors import UserError

_TUNING_DOMAINS = ("blocks-world", "depots", "easy-ipc-grid", "ferry", "kitchen", "rovers", "sokoban", "zeno-travel")
_TEST_DOMAINS = ("campus", "driverlog", "dwr", "intrusion-detection", "logistics", "miconic", "satellite")
_DOMAINS = sorted(_TUNING_DOMAINS + _TEST_DOMAINS)
_PUBLISHED_FILE = Path(__file__).with_name("_pddl_published.csv")
"""A row for each benchmark, method and metric. Each cell is a domain's mean over the levels in the authors' file."""

_RELAXED_PLANS = "Ramírez and Geffner, Plan Recognition as Planning, IJCAI 2009"
_LANDMARKS = "Pereira, Oren and Meneguzzi, Landmark-Based Heuristics for Goal Recognition, AAAI 2017"
_COUNTING = "Santos, Meneguzzi, Pereira and Pereira, An LP-Based Approach for Goal Recognition as Planning, AAAI 2021"
_RESULT_FILES = {
    "operator_counting": ("Operator counting", _COUNTING, "delta-h-c"),
    "relaxed_plans": ("Plan recognition as planning", _RELAXED_PLANS, "planrecognition-ramirezgeffner"),
    "uniqueness": ("Landmark uniqueness", _LANDMARKS, "planrecognition-heuristic_uniqueness-0"),
    "completion": ("Landmark completion", _LANDMARKS, "planrecognition-heuristic_completion-0"),
}
"""Each method's title, its paper, and its files in the repository of operator counting, whose authors ran them all."""
_RESULTS_REPOSITORY = "github.com/pucrs-automated-planning/lp-recognizer, commit 0d618c8"
EARLIER_PROGRAM = "The result files date from 2019, before the paper, whose own tables may differ."


def from_result_files(benchmark: str, method: str, difference: str = "") -> Published:
    title, paper, name = _RESULT_FILES[method]
    files = f"results-mixed/DOMAIN-{'noisy-' if benchmark == 'pddl_noisy' else ''}{name}.txt"
    citation = f"{paper}. Means of {files} in {_RESULTS_REPOSITORY}"
    return Published(title, citation, published_figures(benchmark, method), difference)


def published_figures(benchmark: str, method: str) -> dict[str, dict[Metric, float]]:
    """The figures of one method in the table, for each domain."""
    lines = _PUBLISHED_FILE.read_text("utf-8").splitlines()
    rows = [row for row in csv.DictReader(lines) if (row["benchmark"], row["method"]) == (benchmark, method)]
    return {domain: {cast(Metric, row["metric"]): float(row[domain]) for row in rows} for domain in _DOMAINS}


def pddl_benchmark(
    title: str, protocol: str, folder: str, level: str | None, published: Sequence[Published]
) -> Benchmark:
    """`folder` is that of a part's problem files, with `{}` in place of the domain's name."""
    return Benchmark(
        title=title,
        protocol=f"{protocol} A method gets the PDDL task and the candidates, and no episodes to learn from. "
        "A goal that a problem lists twice counts once.",
        parts=[Part(domain, [folder.format(domain)], domain in _TUNING_DOMAINS) for domain in _DOMAINS],
        citation="Pereira and Meneguzzi, Goal and Plan Recognition Datasets Using Classical Planning Domains, 2017, "
        "doi:10.5281/zenodo.825877",
        licence="BSD-3-Clause",
        repository=Repository(
            "https://github.com/pucrs-automated-planning/goal-plan-recognition-dataset",
            "03bfe078e46935b98831648e6151c458c1caba84",
        ),
        metrics=("accuracy", "hit_rate", "spread", "near_hit_rate", "near_spread", "calibration_error"),
        unit="task",
        level=level,
        recognizers=("sampled_plans", "landmarks"),
        published=published,
    )


def problem_files(part: Part, source: Path, overrides: Sequence[str] = (), has_levels: bool = True) -> list[Condition]:
    """The files are scored where they lie, so a damaged one is refused when a job imports them."""
    from gr_runner.data.readers.planning_problems.reader import problem_paths  # Listing benchmarks does without it.

    folder = source / part.paths[0]
    problems = problem_paths(folder) if folder.is_dir() else {}
    if not problems:
        raise UserError(f"{folder} holds no problem files. Give a whole checkout as --source, or leave that out.")
    for name, path in problems.items():
        if has_levels and not name.partition("/")[0].isdigit():
            raise UserError(f"{path} has no level of observation. Move it into a folder such as {folder / '100'}.")
    return [Condition([setting("data.path", folder), *overrides])]
