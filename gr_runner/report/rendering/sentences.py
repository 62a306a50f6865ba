"""The result in words: who won, by how much, and how surely."""

import math
from typing import NamedTuple

from gr_runner.report.analysis.contest import Contest
from gr_runner.report.rendering.formats import with_interval
from gr_runner.report.rendering.names import Names
from gr_runner.tools.console import counted

_MOST_NAMED = 4


class Conclusion(NamedTuple):
    headline: str
    detail: str
    is_clear: bool = False


def verdict_of(contest: Contest, names: Names) -> Conclusion:
    metric = names.metric(contest.metric)
    if contest.leader is None or (contest.unmet and not contest.duels):
        return Conclusion("No winner can be named", "No two of the compared groups share both a setting and a seed.")
    leader, mean = names.label(contest.leader.values), contest.means[contest.leader]
    settings = len(contest.leader.strata)
    figure = with_interval(*mean[:3]) + (f" over {settings} settings" if settings > 1 else "")
    if not contest.duels:
        return Conclusion(f"{metric[:1].upper()}{metric[1:]}: {figure}", "There is nothing to compare it with.")

    closest = contest.duels[0]
    rival, extreme = names.label(closest.rival.values), "highest" if contest.better > 0 else "lowest"
    where = f", in the {counted(closest.settings, 'setting')} that they share" if closest.settings < settings else ""
    lead = with_interval(*closest.lead[:3])
    sentences = [f"Its {metric} is {figure}.", f"It leads {rival} by {lead}{where}."]
    unclear = [names.label(duel.rival.values) for duel in contest.duels if not duel.is_clear]
    if not unclear:
        headline = f"{leader} wins, with the {extreme} {metric}"
        sentences.append(
            "The 95% interval of its lead is above 0" + " against every rival" * (len(contest.duels) > 1) + "."
        )
    elif math.isnan(closest.lead.low):
        headline = f"{leader} has the {extreme} {metric}, on one seed"
        sentences.append("One seed cannot tell whether that is chance.")
    else:
        headline = f"{leader} has the {extreme} {metric}, but not surely"
        sentences.append(f"Against {_listed(unclear)} the 95% interval includes 0, so the lead may be chance.")
    if closest.is_level:
        headline = f"{leader} and {rival} are level in {metric}"
        sentences = [f"The {metric} of {leader} is {figure}.", f"They differ by {lead}{where}."]
    elif closest.lead.value < 0:
        headline = f"No one beats every rival in {metric}; {leader} comes closest"
    if contest.unmet:
        unmet = _listed([names.label(each.values) for each in contest.unmet])
        sentences.append(f"It shares no setting and seed with {unmet}.")
    return Conclusion(headline, " ".join(sentences), is_clear=not unclear)


def _listed(labels: list[str]) -> str:
    if len(labels) > _MOST_NAMED:
        labels = [*labels[: _MOST_NAMED - 1], f"{len(labels) - _MOST_NAMED + 1} others"]
    return " and ".join(filter(None, ["; ".join(labels[:-1]), labels[-1]]))
