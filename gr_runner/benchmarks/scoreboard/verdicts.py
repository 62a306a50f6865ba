"""The sentences that say who leads, by how much and how surely."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gr_runner.benchmarks.scoreboard.scores import Score
from gr_runner.benchmarks.scoreboard.sentences import DECIMALS, figure, scope_title, title
from gr_runner.benchmarks.scoreboard.standings import NEAR, Duel, Standings
from gr_runner.tools.console import counted


class Verdict(NamedTuple):
    headline: str
    paragraphs: list[str]
    is_clear: bool = False


def verdict_on(standings: Standings, scope: str) -> Verdict:
    where, metric = f"On {scope_title(standings, scope)}", standings.metric
    leader, duels = standings.contests[scope]
    own = standings.run[scope][leader]
    ranked = [duel for duel in duels if duel.parts == standings.scopes[scope]]
    on_fewer_parts = [_on_shared_parts(leader, duel) for duel in duels if duel not in ranked and not duel.lead.low > 0]
    if metric not in own:
        reason = f"None has a score in {title(metric)} on every part."
        return Verdict(f"{where}, no recognizer can be ranked.", [reason, " ".join(on_fewer_parts)])

    on_rivals = [f"{leader} scores {figure(own[metric])} in {title(metric)}."]
    if own[metric].is_within_unit:
        on_rivals.append(f"With a single {standings.benchmark.unit}, the interval is over its episodes.")
    on_rivals += [f"Its lead over the runner-up, {duel.rival}, is {_how_surely(duel.lead)}." for duel in ranked[:1]]
    doubtful = [duel.rival for duel in ranked if not duel.lead.low > 0]
    if doubtful and ranked[0].rival not in doubtful:
        on_rivals.append(f"Its lead over {', '.join(doubtful)} may be chance.")

    published = [] if standings.has_changes else standings.published(scope)
    unranked = {row.method: values for row, values in published if metric not in values}
    among = " among the recognizers that ran" if standings.benchmark.published and (unranked or not published) else ""
    if any(duel.lead.value < 0 for duel in duels if duel not in ranked):
        among = " among the recognizers that finished every part"
    is_clear, doubted, on_published, headline = not doubtful, "its lead", [], ""
    if len(unranked) < len(published):
        row, values = published[0]
        on_published.append(_against_published(leader, own[metric], row.method, values[metric]))
        gap = round(standings.merit(own) - standings.merit(values), DECIMALS)
        if is_clear and not (gap > 0 and _excludes(own[metric], values[metric])):
            is_clear, doubted = False, "its lead over the best published row"
        if gap <= 0:
            headline = f"{row.method} (published) " + ("leads" if gap else f"and {leader} tie")
    elif not ranked:
        headline, is_clear = f"{leader} is the only ranked recognizer", False
    if ranked and not headline and not round(ranked[0].lead.value, DECIMALS):
        headline, is_clear = f"{leader} and {ranked[0].rival} tie{among}", False
    on_published += _by_hit_rate_and_spread(leader, own, unranked)
    if any(row.difference for row, _ in published):
        on_published.append("Published protocols differ from this one: see the published rows.")

    claim = f"leads{among}" if is_clear else f"has the best score{among}, but {doubted} may be chance"
    paragraphs = [" ".join(sentences) for sentences in (on_rivals, on_published, on_fewer_parts)]
    return Verdict(f"{where}, {headline or f'{leader} {claim}'}.", paragraphs, is_clear)


def _how_surely(lead: Score) -> str:
    if math.isnan(lead.low):
        return f"{figure(lead)}, with too few independent cases for an interval"
    return f"{figure(lead)}, which {'is more than chance' if lead.low > 0 else 'may be chance'}"


def _on_shared_parts(leader: str, duel: Duel) -> str:
    lead, names = duel.lead, f"{leader} leads {duel.rival}"
    if lead.value < 0:
        lead, names = Score(-lead.value, -lead.high, -lead.low), f"{duel.rival} leads {leader}"
    return f"On the {counted(len(duel.parts), 'part')} where both have a score, {names} by {_how_surely(lead)}."


def _excludes(score: Score, published: Score) -> bool:
    return published.value < score.low or published.value > score.high


def _against_published(leader: str, score: Score, method: str, published: Score) -> str:
    gap = (
        f"{figure(Score(abs(score.value - published.value)))} {'higher' if score.value < published.value else 'lower'}"
    )
    start = f"The best published row, {method}, has {figure(published)}, which is {gap}"
    if math.isnan(score.low):
        return f"{start}. Neither score has an interval."
    place = "outside" if _excludes(score, published) else "inside"
    return f"{start} and {place} the interval of {leader}. It has no interval of its own, and cannot be paired."


def _by_hit_rate_and_spread(
    leader: str, own: Mapping[str, Score], published: Mapping[str, Mapping[str, Score]]
) -> Iterator[str]:
    """A hit rate can be bought with spread, so a method is called better only if it is better in both."""
    if not (rows := {method: values for method, values in published.items() if values.keys() >= NEAR.keys()}):
        return
    yield "Some published rows give only a hit rate and a spread, which count only together."
    best, near = f"The best-scored goals of {leader}", "Its near answers, with at least half the best probability,"
    for answers, metrics in ((best, NEAR.keys()), (near, NEAR.values())):
        if all(metric in own for metric in metrics):
            hit_rate, spread = (own[metric] for metric in metrics)
            outcomes = {method: _outcome(hit_rate, spread, values) for method, values in rows.items()}
            clauses = "; ".join(
                f"{outcome} {', '.join(method for method in rows if outcomes[method] == outcome)}"
                for outcome in dict.fromkeys(outcomes.values())
            )
            yield f"{answers} hit {figure(hit_rate)} at a spread of {figure(spread)}: {clauses}."


def _outcome(hit_rate: Score, spread: Score, published: Mapping[str, Score]) -> str:
    gains = (hit_rate.value - published["hit_rate"].value, published["spread"].value - spread.value)
    if min(gains) <= 0 <= max(gains):
        return "no decision against"
    is_sure = _excludes(hit_rate, published["hit_rate"]) and _excludes(spread, published["spread"])
    return f"{'better' if min(gains) > 0 else 'worse'} in both{'' if is_sure else ', though not surely,'} than"
