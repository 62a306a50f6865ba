"""What a scoreboard says in words: its names and figures, what to beware of, and what its terms mean."""

import math
from collections import defaultdict

from gr_runner.benchmarks.record import SELECTED, Published
from gr_runner.benchmarks.scoreboard.scores import Score
from gr_runner.benchmarks.scoreboard.standings import CEILING_SHARE, Scope, Standings
from gr_runner.report.analysis.metrics import title_of
from gr_runner.report.rendering.equal_terms import CEILING_TERMS, explain_given

DECIMALS = 3  # As in the papers that the published rows come from.
_TITLES = {"accuracy": "accuracy", "failures": "failed queries", "seconds": "total seconds"}
_TITLES[CEILING_SHARE] = "share of the ceiling"
_MEANINGS = {
    "accuracy": "the share of all queries whose true goal is scored best. If k goals tie for that, a query earns 1/k",
    "accuracy/partial": "the share of right answers to views that are not the whole episode. A tie of k earns 1/k",
    "hit_rate": "the share of queries whose true goal is among the best-scored. Planning papers call this accuracy",
    "spread": "the mean number of best-scored goals. Less is better, since naming every goal always hits",
    "near_hit_rate": "the share of queries whose true goal has at least half the best probability",
    "near_spread": "the mean number of goals with at least half the best probability",
    "calibration_error": "the gap between the best probability and the accuracy, in ten bins, over the weighted "
    "queries of all the parts together. Less is better. It reads high if there are few queries",
    "open_set_auroc": "the chance that a query whose goal is no candidate gets more doubt than one whose goal is",
    "human_correlation": "Pearson's r between the method's probabilities and people's, over all judged queries",
    "failures": "how many queries got no answer. Each counts as badly as any answer could",
    "seconds": "the recognizer's own wall time to learn and to answer, summed over its jobs. Reading the data and "
    "training agents are left out, but not the compiling that a first run may need. With several seeds of a "
    "recognizer, this and the failed queries are means over them",
}


def title(metric: str) -> str:
    return _TITLES.get(metric) or title_of(f"recognition/{metric}" if "/" in metric else f"recognition/{metric}/all")


def figure(score: Score, with_interval: bool = True) -> str:
    value, low, high = (f"{number:z.{DECIMALS}f}" for number in score[:3])
    return f"{value} [{low}, {high}]" if with_interval and not math.isnan(score.low) else value


def role_prefix(standings: Standings, role: str) -> str:
    """The words before `parts`. Where there are no tuning parts, `test` would suggest that something was held out."""
    return f"{role or 'tuning and test'} " if any(part.is_tuning for part in standings.benchmark.parts) else ""


def scope_title(standings: Standings, scope: Scope) -> str:
    """As in `the 18 test parts`."""
    kind = role_prefix(standings, scope.role)
    if len(scope.parts) == 1:
        return f"the {kind}part {scope.parts[0]}"
    if scope.name == SELECTED:
        of_this_kind = sum(scope.role in (part.role, "") for part in standings.parts)
        return f"{len(scope.parts)} of the {of_this_kind} {kind}parts"
    return f"the {len(scope.parts)} {kind}parts"


def changes(standings: Standings) -> str:
    """How the run departed from the benchmark, or nothing."""
    index, sentences = standings.index, []
    if index.changed_parts:
        sentences.append(f"The data are missing or differ from the original in {', '.join(index.changed_parts)}.")
    if index.changed_settings:
        sentences.append(f"The command changed the protocol: {' '.join(index.changed_settings)}.")
    return " ".join([*sentences, "So these scores are not comparable with published ones."]) if sentences else ""


def protocol_note(row: Published) -> str:
    return row.difference and f"Difference of protocol: {row.difference.rstrip('.')}."


def citation(row: Published) -> str:
    return " ".join(filter(None, [row.citation and f"{row.citation.rstrip('.')}.", protocol_note(row)]))


def sources(standings: Standings) -> list[str]:
    """The citation of each published row. Rows with the same one share a paragraph."""
    methods = defaultdict(list)
    for row in standings.benchmark.published:
        methods[citation(row)].append(row.method)
    return [f"{', '.join(names)}: {text}" for text, names in methods.items()]


def about(standings: Standings) -> list[str]:
    benchmark, repository = standings.benchmark, standings.benchmark.repository
    facts = {"Data": benchmark.citation, "Licence": benchmark.licence}
    facts["Source"] = f"{repository.url} at commit {repository.commit}" if repository else ""
    return [benchmark.protocol, *(f"{name}: {text}" for name, text in facts.items() if text)]


def terms(standings: Standings) -> list[str]:
    benchmark = standings.benchmark
    levels = f"then to each {benchmark.level}, " if benchmark.level else ""
    return [
        "A recognizer is a method that scores the candidate goals of a query, which is one view of one episode.",
        "A part is a share of the benchmark with a score of its own. Methods may be developed on tuning parts, and "
        "not on test parts. A job runs one recognizer on one condition, which is one setting of a part.",
        f"A mean gives the same weight to each part, within a part to each condition, {levels}and then to each "
        "episode. A recognizer has a mean only if it finished every job of those parts. A dash marks a missing score.",
        "An interval allows for other units, and for other seeds of a recognizer that ran with several. It does not "
        "allow for other parts, unless each part is one unit. A lead is the difference of two scores, paired by unit. "
        "It is statistically significant if its interval excludes 0, and may otherwise be chance. The best is bold.",
        *(f"{title(metric)[0].upper()}{title(metric)[1:]}: {_MEANINGS[metric]}." for metric in standings.shown_metrics),
        *filter(None, [explain_given([run for runs in standings.runs.values() for run in runs])]),
        *([CEILING_TERMS] if standings.oracles else []),
    ]
