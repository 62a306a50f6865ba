"""The sentences that say who leads, by how much and how surely."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from gr_runner.benchmarks.scoreboard.scores import Score
from gr_runner.benchmarks.scoreboard.sentences import DECIMALS, figure, protocol_note, scope_title, title
from gr_runner.benchmarks.scoreboard.standings import BEST_GOALS, NEAR_GOALS, PublishedRow, Scope, Standings
from gr_runner.report.rendering.equal_terms import describe_advantage, describe_ceiling
from gr_runner.tools.console import counted

_WAYS_TO_ANSWER = {
    BEST_GOALS: "its best-scored goals",
    NEAR_GOALS: "every goal that has at least half the best probability",
}


class Verdict:
    """What may be said of the recognizers in one mean.

    Attributes:
        is_clear: Whether the headline says without doubt that a recognizer of this run leads.
    """

    def __init__(self, standings: Standings, scope: Scope) -> None:
        self._standings, self._metric, self.scope = standings, standings.metric, scope
        self._leader, *rivals = standings.rankings[scope]
        rivals = [row for row in rivals if row.recognizer not in standings.oracles]
        self._ranked = [row for row in rivals if row.is_ranked]
        self._unbeaten = [row for row in rivals if not row.is_ranked and not row.is_surely_behind]
        # A run that departed from the benchmark is not compared with published rows.
        self._published = [] if standings.has_changes else standings.published(scope)
        self._best_published = next((row for row in self._published if self._metric in row.scores), None)

        if self._leader.is_ranked:
            claim, self.is_clear = self._claim()
            paragraphs = [self._against_ranked(), self._against_oracle(scope), self._advantage()]
            paragraphs += [*self._against_best_published(), *self._against_sets_of_goals()]
        elif self._leader.recognizer in standings.oracles:
            claim, self.is_clear = "only the oracle was run, which is a ceiling and is not ranked", False
            paragraphs = [self._against_oracle(scope)]
        else:
            claim, self.is_clear = "no recognizer can be ranked", False
            paragraphs = [f"None has a score in {title(self._metric)} on every part."]
        self.headline = f"{'On' if len(scope.parts) == 1 else 'Overall on'} {scope_title(standings, scope)}, {claim}."
        self.paragraphs = list(filter(None, [*paragraphs, " ".join(self._against_unranked())]))

    def _claim(self) -> tuple[str, bool]:
        leader, score, published = self._leader.recognizer, self._leader.scores[self._metric], self._best_published
        among, merit = self._among(), self._standings.merit
        differs_from_published = published is None or _excludes(score, published.scores[self._metric])
        if published:
            lead = round(merit(score) - merit(published.scores[self._metric]), DECIMALS)
            if lead == 0:
                return f"{published.name} and {leader} tie", False
            if lead < 0 and differs_from_published:
                return f"{published.name} leads", False
            if lead < 0:
                return f"{published.name} has the best score, but its lead may be chance", False
        elif not self._ranked:
            return f"{leader} is the only ranked recognizer", False
        if self._ranked and not round(score.value - self._ranked[0].scores[self._metric].value, DECIMALS):
            return f"{leader} and {self._ranked[0].recognizer} tie{among}", False
        if not all(row.is_surely_behind for row in self._ranked):
            return f"{leader} has the best score{among}, but its lead may be chance", False
        if not differs_from_published:
            return f"{leader} has the best score{among}, but its lead over the best published row may be chance", False
        return f"{leader} leads{among}", True

    def _among(self) -> str:
        """Narrows a claim to the rows that the ranking covers."""
        if self._unbeaten:
            return " among the recognizers that were scored on every part"
        compared = [row for row in self._published if self._metric in row.scores]
        return " among the recognizers that ran" if len(compared) < len(self._standings.benchmark.published) else ""

    def _against_ranked(self) -> str:
        score = self._leader.scores[self._metric]
        sentences = [f"{self._leader.recognizer} scores {figure(score)} in {title(self._metric)}."]
        if self._ranked and (lead := self._ranked[0].leaders_lead):
            sentences.append(f"Its lead over the runner-up, {self._ranked[0].recognizer}, is {_how_surely(lead)}.")
        if doubtful := [row.recognizer for row in self._ranked[1:] if not row.is_surely_behind]:
            also = "" if self._ranked[0].is_surely_behind else " also"
            sentences.append(f"Its lead over {', '.join(doubtful)} may{also} be chance.")
        if score.is_within_unit:
            sentences.append(f"These intervals hold only for this one {self._standings.benchmark.unit}.")
        return " ".join(sentences)

    def _against_oracle(self, scope: Scope) -> str:
        name = self._leader.recognizer
        if (ceiling := self._standings.ceiling_of(name, scope.parts)) is None:
            return ""
        method = None if name in self._standings.oracles else name
        sentence = describe_ceiling(method, ceiling, lambda *ends: figure(Score(*ends)))
        where = f" That is over the oracle's {counted(ceiling.settings, 'part')}."
        return sentence + ("" if ceiling.settings == len(scope.parts) else where)

    def _advantage(self) -> str:
        if not self._ranked:
            return ""
        leader, rival, runs = self._leader.recognizer, self._ranked[0].recognizer, self._standings.runs
        return describe_advantage(leader, runs[leader], rival, runs[rival])

    def _against_unranked(self) -> Iterator[str]:
        for row in self._unbeaten:
            if lead := row.leaders_lead:
                ahead, behind = self._leader.recognizer, row.recognizer
                if lead.value < 0:
                    ahead, behind, lead = behind, ahead, Score(-lead.value, -lead.high, -lead.low)
                parts = counted(len(row.parts), "part")
                yield f"On the {parts} where both have a score, {ahead} leads {behind} by {_how_surely(lead)}."

    def _against_best_published(self) -> Iterator[str]:
        if not self._best_published:
            return
        source, theirs = self._best_published.source, self._best_published.scores[self._metric]
        leader, ours = self._leader.recognizer, self._leader.scores[self._metric]
        gap = f"{figure(Score(abs(ours.value - theirs.value)))} {'higher' if theirs.value > ours.value else 'lower'}"
        if not math.isnan(ours.low):
            gap += f" and {'outside' if _excludes(ours, theirs) else 'inside'} the interval of {leader}"
        yield (
            f"The best published row is {source.method}. It has {figure(theirs)}, which is {gap}. "
            "A published row has no interval, so the gap is not tested."
        )
        yield protocol_note(source)

    def _against_sets_of_goals(self) -> Iterator[str]:
        """Compares the leader with the published rows that give a hit rate and a spread, but no deciding metric."""
        rows = [row for row in self._published if self._metric not in row.scores and row.scores.keys() >= {*BEST_GOALS}]
        if not rows:
            return
        note = " Some protocols differ: see the published rows." if any(row.source.difference for row in rows) else ""
        yield (
            f"For {counted(len(rows), 'published row')}, only a hit rate and a spread are known. Naming more goals "
            f"raises both, so a method is better only with a higher hit rate and a lower spread.{note}"
        )
        for metrics, goals in _WAYS_TO_ANSWER.items():
            if all(metric in self._leader.scores for metric in metrics):
                hit_rate, spread = (self._leader.scores[metric] for metric in metrics)
                yield (
                    f"Answering with {goals}, {self._leader.recognizer} has a hit rate of {figure(hit_rate)} and a "
                    f"spread of {figure(spread)}. {_outcomes(hit_rate, spread, rows)}"
                )


def _how_surely(lead: Score) -> str:
    if math.isnan(lead.low):
        return f"{figure(lead)}, with too few independent cases for an interval"
    return f"{figure(lead)}, which {'is statistically significant' if lead.low > 0 else 'may be chance'}"


def _excludes(score: Score, published: Score) -> bool:
    return published.value < score.low or published.value > score.high


def _outcomes(hit_rate: Score, spread: Score, rows: Sequence[PublishedRow]) -> str:
    """A sentence for each outcome, which names the published methods that it holds for."""
    methods = defaultdict(list)
    for source, theirs in rows:
        gains = hit_rate.value - theirs["hit_rate"].value, theirs["spread"].value - spread.value
        lesser, greater = sorted(round(gain, DECIMALS) for gain in gains)
        is_sure = _excludes(hit_rate, theirs["hit_rate"]) and _excludes(spread, theirs["spread"])
        if lesser <= 0 <= greater:
            outcome = "It cannot be ranked against"
        else:
            outcome = f"It is {'better' if lesser > 0 else 'worse'}{'' if is_sure else ', perhaps by chance,'} than"
        methods[outcome].append(source.method)
    return " ".join(f"{outcome} {', '.join(names)}." for outcome, names in sorted(methods.items(), reverse=True))
