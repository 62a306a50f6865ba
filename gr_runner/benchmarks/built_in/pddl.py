"""The clean planning problems of Pereira and Meneguzzi."""

from gr_runner.benchmarks.built_in import _pddl
from gr_runner.benchmarks.record import Condition, Folders, Part

_FEWER_PROBLEMS = "The result file of blocks-world covers 1,063 of its 1,076 problems."
_EMPTY_ANSWERS = "That of kitchen holds empty answers, which lower both the hit rate and the spread."

BENCHMARK = _pddl.pddl_benchmark(
    title="Planning problems with missing actions",
    protocol="Each problem shows 10%, 30%, 50%, 70% or all of the actions of a plan, and is scored as it is given.",
    folder="{}",
    level="level of observation",
    published=[
        _pddl.from_result_files("pddl", "operator_counting", _pddl.EARLIER_PROGRAM),
        _pddl.from_result_files("pddl", "relaxed_plans", _FEWER_PROBLEMS),
        _pddl.from_result_files("pddl", "uniqueness", _FEWER_PROBLEMS),
        _pddl.from_result_files("pddl", "completion", f"{_FEWER_PROBLEMS} {_EMPTY_ANSWERS}"),
    ],
)


def read(part: Part, folders: Folders) -> list[Condition]:
    return _pddl.problem_files(part, folders.source)
