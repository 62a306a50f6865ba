"""What reports and scoreboards say of the oracle's ceiling, and of the information that each recognizer was given."""

import math
from collections.abc import Callable, Sequence

from gr_runner.report.analysis.ceiling import Ceiling
from gr_runner.report.loading.runs import NO_VALUE, StoredRun
from gr_runner.report.rendering.glossary import MEANINGS, listed
from gr_runner.tools.console import number

CEILING_MARK = " (ceiling)"
GIVEN = "given"
"""The title of the column that says what a recognizer was given."""
CEILING_TERMS = (
    f"{MEANINGS['words']['oracle, ceiling']} Share of the ceiling: {MEANINGS['metrics']['share_of_ceiling']}"
)

_TRUE_ACTOR = "true actor"
# These limits are conventions, and the figures are always given with the words.
_EASY = 0.8  # The oracle's share of the way from chance to an accuracy of 1.
_GRADES = {"near the ceiling": 0.8, "short of the ceiling": 0.5, "weak": -math.inf}  # A method's least share for each.


def given_to(runs: Sequence[StoredRun]) -> list[str] | None:
    """What the recognizer was given in any of these runs. None unless all of them recorded that."""
    if not runs or any(run.summary.recognizer_reads is None for run in runs):
        return None
    given = {kind for run in runs for kind in (*(run.summary.recognizer_reads or ()), _TRUE_ACTOR * run.is_oracle)}
    return [kind for kind in MEANINGS["given"] if kind in given]


def given_text(runs: Sequence[StoredRun]) -> str:
    return NO_VALUE if (given := given_to(runs)) is None else ", ".join(given) or "nothing"


def explain_given(runs: Sequence[StoredRun]) -> str:
    """A sentence that defines each kind of information that some run's recognizer was given."""
    given = given_to([run for run in runs if run.summary.recognizer_reads is not None])
    meanings = "; ".join(f"{kind} ({MEANINGS['given'][kind]})" for kind in given or ())
    return meanings and f"Besides the goals and any map or planning task, recognizers were given: {meanings}."


def describe_advantage(leader: str, its_runs: Sequence[StoredRun], rival: str, rivals_runs: Sequence[StoredRun]) -> str:
    """A sentence on what the leader was given and its rival was not, or nothing."""
    ours, theirs = given_to(its_runs), given_to(rivals_runs)
    if ours is None or theirs is None or not (extra := [f"the {kind}" for kind in ours if kind not in theirs]):
        return ""
    return f"The comparison is unequal: {leader} was given {listed(extra, len(extra))}, which {rival} was not."


def describe_ceiling(method: str | None, ceiling: Ceiling, figure: Callable[..., str]) -> str:
    """Whether the problem is hard, and whether the method is weak. `figure` formats a value and its interval's ends."""
    oracle, chance, share = ceiling.oracle.value, ceiling.chance, ceiling.share
    evidence = f"the oracle's accuracy is {number(oracle)} where chance is {number(chance)}"
    if share is None:
        return f"The problem is too hard to judge a method: {evidence}."
    problem = f"The problem is {'easy' if oracle - chance >= _EASY * (1 - chance) else 'hard'}"
    if method is None:
        return f"{problem}: {evidence}."
    grade, *at_ends = (next((name for name in _GRADES if each >= _GRADES[name]), None) for each in share[:3])
    return (
        f"{problem}, and {method} {'is' if at_ends == [grade, grade] else 'seems'} {grade}: {evidence}, "
        f"and {method} gets {figure(*share[:3])} of the way from chance to the oracle."
    )
