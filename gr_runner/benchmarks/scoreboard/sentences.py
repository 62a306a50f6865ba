"""What a scoreboard says in words: its names and figures, what to beware of, and what its terms mean."""

import math
from collections import defaultdict

from gr_runner.benchmarks.record import SELECTED, Published
from gr_runner.benchmarks.scoreboard.scores import Score
from gr_runner.benchmarks.scoreboard.standings import CEILING_SHARE, Scope, Standings
from gr_runner.report.analysis.metrics import title_of
from gr_runner.report.rendering.equal_terms import GIVEN, explain_given
from gr_runner.report.rendering.glossary import meaning_of, recognizer_terms

DECIMALS = 3  # As in the papers that the published rows come from.
_TITLES = {"accuracy": "accuracy", "failures": "failed queries", "seconds": "total seconds"}
_TITLES[CEILING_SHARE] = "share of the ceiling"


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


def computation(standings: Standings) -> list[str]:
    benchmark = standings.benchmark
    levels = f"then to each {benchmark.level}, " if benchmark.level else ""
    return [
        f"A mean gives the same weight to each part, within a part to each condition, {levels}and then to each "
        "episode. A recognizer has a mean only if it finished every job of those parts. A dash marks a missing score.",
        "An interval allows for other units, and for other seeds of a recognizer that ran with several. It does not "
        "allow for other parts, unless each part is one unit. A lead is paired by unit. The best is bold.",
        "Seconds are summed over a recognizer's jobs. They leave out reading the data, but not the compiling that a "
        "first run may need. With several seeds of a recognizer, they and the failed queries are means over the seeds.",
    ]


def own_terms(standings: Standings) -> dict[str, str]:
    runs = [run for runs in standings.runs.values() for run in runs]
    metrics = {title(metric): meaning_of(metric) for metric in (*standings.shown_metrics, CEILING_SHARE)}
    return recognizer_terms(runs) | metrics | {GIVEN: explain_given(runs)}
