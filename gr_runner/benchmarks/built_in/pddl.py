"""The clean planning problems of Pereira and Meneguzzi."""

from gr_runner.benchmarks.built_in import _pddl
from gr_runner.benchmarks.record import Condition, Folders, Part, Published

_FEWER_PROBLEMS = "The result file of blocks-world covers 1,063 of its 1,076 problems."

BENCHMARK = _pddl.pddl_benchmark(
    title="Planning problems with missing actions",
    protocol="Each problem shows 10%, 30%, 50%, 70% or all of the actions of a plan, and is scored as it is given.",
    folder="{}",
    level="level of observation",
    published=[
        Published(
            "Operator counting",
            _pddl.from_result_files(_pddl.OPERATOR_COUNTING_PAPER, "delta-h-c"),
            _pddl.published_figures("pddl", "operator_counting"),
            _pddl.EARLIER_PROGRAM,
        ),
        Published(
            "Plan recognition as planning",
            _pddl.from_result_files(_pddl.RELAXED_PLANS_PAPER, "planrecognition-ramirezgeffner"),
            _pddl.published_figures("pddl", "relaxed_plans"),
            _FEWER_PROBLEMS,
        ),
        Published(
            "Landmark uniqueness",
            _pddl.from_result_files(_pddl.LANDMARKS_PAPER, "planrecognition-heuristic_uniqueness-0"),
            _pddl.published_figures("pddl", "uniqueness"),
            _FEWER_PROBLEMS,
        ),
        Published(
            "Landmark completion",
            _pddl.from_result_files(_pddl.LANDMARKS_PAPER, "planrecognition-heuristic_completion-0"),
            _pddl.published_figures("pddl", "completion"),
            f"{_FEWER_PROBLEMS} That of kitchen holds empty answers, which lower both the hit rate and the spread.",
        ),
    ],
)


def read(part: Part, folders: Folders) -> list[Condition]:
    return _pddl.problem_files(part, folders.source)
