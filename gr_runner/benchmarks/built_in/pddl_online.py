"""Prefixes of the fully observed planning problems of Pereira and Meneguzzi, as Wilken and others cut them."""

from gr_runner.benchmarks.built_in import _pddl
from gr_runner.benchmarks.record import Condition, Folders, Part, Published

_PAPER = "Wilken, Cohausz, Bartelt and Stuckenschmidt, Fact Probability Vector Based Goal Recognition, ECAI 2024"
_REPOSITORY = "github.com/nilsWilken/Fact-Observation-Probability-Based-Goal-Recognition_ECAI24, commit 1d70931"
_RUN_BY_OTHERS = "Run by Wilken and others, and not by the method's authors, {}."
_CUTS = (
    "observe.modes=[prefix]",
    "observe.fractions=[0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9,1.0]",
    "observe.rounding=above",
)


def _row(method: str, key: str, folder: str, difference: str = "") -> Published:
    citation = f"{_PAPER}. Means of evaluation_data/{folder} in {_REPOSITORY}"
    return Published(method, citation, _pddl.published_figures("pddl_online", key), difference)


BENCHMARK = _pddl.pddl_benchmark(
    title="Planning problems, online",
    protocol="Each fully observed clean problem of n actions is cut after ⌊λn⌋ + 1 of them, for λ = 0.1, 0.2, … 1. "
    "A method may know that no action is missing from a view, but is told neither n nor the view's λ.",
    folder="{}/100",
    level=None,
    published=[
        _row("Fact probability vectors", "fact_probabilities", "FPV/standardDeviationPerformance, of 20 runs,"),
        _row("Plan recognition as planning", "relaxed_plans", "RG09", _RUN_BY_OTHERS.format("Ramírez and Geffner")),
        _row("Cost difference", "cost_difference", "MS", _RUN_BY_OTHERS.format("Masters and Sardina")),
        _row("Landmarks", "landmarks", "PLR", "Wilken and others' own implementation, PLR."),
        _row("Operator counting", "operator_counting", "LP", _RUN_BY_OTHERS.format("Santos and others")),
    ],
)


def read(part: Part, folders: Folders) -> list[Condition]:
    return _pddl.problem_files(part, folders.source, _CUTS, has_levels=False)
