"""The noisy planning problems of Pereira and Meneguzzi.

Ramírez and Geffner's method has no row. Its result files for these problems contradict themselves: some give a hit rate
near 0 while nearly every goal is returned.
"""

from gr_runner.benchmarks.built_in import _pddl
from gr_runner.benchmarks.record import Condition, Folders, Part

BENCHMARK = _pddl.pddl_benchmark(
    title="Planning problems with missing and false actions",
    protocol="Each problem shows 25%, 50%, 75% or all of the actions of a plan, with false actions among them, and is "
    "scored as it is given.",
    folder="{}-noisy",
    level="level of observation",
    published=[
        _pddl.from_result_files(
            "pddl_noisy",
            "operator_counting",
            f"{_pddl.EARLIER_PROGRAM} That program takes an unknown action for its first operator, and lets an "
            "infeasible goal win, which lowers its hit rate in sokoban most.",
        ),
        _pddl.from_result_files("pddl_noisy", "completion"),
        _pddl.from_result_files("pddl_noisy", "uniqueness"),
    ],
)


def read(part: Part, folders: Folders) -> list[Condition]:
    return _pddl.problem_files(part, folders.source)
