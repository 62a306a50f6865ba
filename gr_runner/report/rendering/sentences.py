"""The report's prose: who won and how surely, and the notes that go with its tables."""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from gr_runner.report.analysis.contest import Contest
from gr_runner.report.analysis.estimates import RECOGNIZER_SEEDS, has_one_dataset, matched, sources_of
from gr_runner.report.analysis.findings import Findings
from gr_runner.report.analysis.grouping import MOST_LEVELS, RECOGNIZER, runs_of
from gr_runner.report.analysis.metrics import OF_KEPT_EPISODES, has_rejections, headline_views
from gr_runner.report.loading.queries import count_failures, credits_of
from gr_runner.report.loading.runs import StoredRun
from gr_runner.report.rendering.equal_terms import CEILING_TERMS, describe_advantage, describe_ceiling, explain_given
from gr_runner.report.rendering.glossary import listed
from gr_runner.report.rendering.names import Names, failures_text
from gr_runner.storage.people import explain_terms
from gr_runner.tools.console import counted, with_interval


class Conclusion(NamedTuple):
    headline: str
    detail: str
    is_clear: bool = False

    def __str__(self) -> str:
        return f"{self.headline}. {self.detail}"


class Notes:
    """The sentences that go with a report's tables. Each is empty where it does not apply."""

    def __init__(self, found: Findings, names: Names) -> None:
        self._found, self._names = found, names
        self.intervals = describe_intervals([runs for group in found.groups for runs in group.strata.values()])
        omits_attempts = has_rejections(found.groups) and not set(found.metrics).isdisjoint(OF_KEPT_EPISODES)
        self.rejections = "Mean return, lengths and suboptimality leave out the attempts that failed." * omits_attempts
        self.versions = " ".join(sorted({note for run in found.runs for note in run.version_notes.values() if note}))
        self.pairs = " ".join(
            f"{names.key(key)} has over {MOST_LEVELS} values, so each is compared only with the first."
            for key in found.keys_of_many_values
        )
        self.baseline_views = names.view(headline_views(found.groups))
        self.people = explain_terms(*(study.run.metrics for study in found.studies)) if found.studies else ""
        has_oracle = any(group.is_oracle for group in found.groups)
        self.terms = f"{explain_given(found.runs)} {CEILING_TERMS * has_oracle}".strip()

    @functools.cached_property
    def ceiling(self) -> str:
        """Whether the problem is hard, and whether the leader is weak. Only the first if the oracle alone ran."""
        found, leader = self._found, self._found.contest.leader
        oracles = [group for group in found.groups if group.is_oracle]
        strata = {(group.label, *key): runs for group in oracles for key, runs in group.strata.items()}
        ceiling = found.ceilings.get(leader) if leader else found.oracles.ceiling_of(strata)
        if ceiling is None:
            return "The oracle was not run on the leader's episodes and views." if leader and found.oracles else ""
        sentence = describe_ceiling(self._names.label(leader.values) if leader else None, ceiling, with_interval)
        is_whole = ceiling.oracle.n == found.contest.means[leader].n if leader else ceiling.settings == 1
        where = f"{counted(ceiling.oracle.n, 'run')} in {counted(ceiling.settings, 'setting')}"
        return sentence if is_whole else f"{sentence} That is over {where} that the oracle has."

    @functools.cached_property
    def advantage(self) -> str:
        """What the leader was given and its runner-up was not."""
        contest, label = self._found.contest, self._names.label
        if not (contest.leader and contest.duels and contest.is_of_recognizers):
            return ""
        leader, rival = contest.leader, contest.duels[0].rival
        ours, theirs = map(runs_of, matched(leader.strata, rival.strata, same_data=True))
        return describe_advantage(label(leader.values), ours, label(rival.values), theirs)

    @functools.cached_property
    def single_steps(self) -> str:
        views = []
        for view in self._found.views:
            shares = self._found.steps_in(view, self._found.groups, "single_step")
            if high := [share for share in shares if share > 0.5]:
                where = " in some settings" * (len(high) < len(shares))
                views.append(f"{self._names.view(view)} ({fmean(high):.0%} of its views{where})")
        return f"Most views are a single step at {listed(views)}." if views else ""

    @functools.cached_property
    def failures(self) -> str:
        counts = [
            f"{failures_text(each.runs)} for {self._names.label(each.values) or each.runs[0].text(RECOGNIZER)}"
            for each in self._found.contest.contenders
            if count_failures(each.runs)
        ]
        return f"Failed queries, which got no usable answer and earn nothing: {listed(counts)}." if counts else ""


def conclusion_of(contest: Contest, names: Names) -> Conclusion:
    metric = names.metric(contest.metric)
    if not contest.contenders:
        return Conclusion("Only the oracle was run", "It is a ceiling for methods, and is not ranked.")
    if contest.leader is None or (contest.unmet and not contest.duels):
        return Conclusion("No winner can be named", "No two of the compared groups share both a setting and a seed.")
    leader, mean = names.label(contest.leader.values), contest.means[contest.leader]
    settings = len(contest.leader.strata)
    result = with_interval(*mean[:3]) + (f" over {settings} settings" if settings > 1 else "")
    if not contest.duels:
        detail = f"{leader} has no rival." if leader else "There is nothing to compare it with."
        return Conclusion(f"{metric[:1].upper()}{metric[1:]}: {result}", detail)

    closest = contest.duels[0]
    rival, extreme = names.label(closest.rival.values), "highest" if contest.better > 0 else "lowest"
    where = f", in the {counted(closest.settings, 'setting')} that they share" if closest.settings < settings else ""
    lead = with_interval(*closest.lead[:3])
    sentences = [f"Its {metric} is {result}.", f"It leads {rival} by {lead}{where}."]
    unclear = [names.label(duel.rival.values) for duel in contest.duels if not duel.is_clear]
    if not unclear:
        headline = f"{leader} wins, with the {extreme} {metric}"
        rivals = " against every rival" * (len(contest.duels) > 1)
        sentences.append(f"The 95% interval of its lead is above 0{rivals}, so the lead is unlikely to be luck.")
    elif math.isnan(closest.lead.low):
        headline = f"{leader} has the {extreme} {metric}, on one seed"
        sentences.append("One seed cannot tell whether that is luck.")
    else:
        headline = f"{leader} has the {extreme} {metric}, but not surely"
        sentences.append(f"Against {listed(unclear)} the 95% interval includes 0, so the lead may be luck.")
    if closest.is_level:
        level = [names.label(duel.rival.values) for duel in contest.duels if duel.is_level]
        headline = f"{listed([leader, *level])} are level in {metric}"
        sentences = [f"The {metric} of {leader} is {result}.", f"They differ by {lead}{where}."]
    elif closest.lead.value < 0:
        headline = f"No one beats every rival in {metric}; {leader} comes closest"
    if contest.unmet:
        unmet = listed([names.label(each.values) for each in contest.unmet])
        sentences.append(f"It shares no setting and seed with {unmet}.")
    return Conclusion(headline, " ".join(sentences), is_clear=not unclear)


def describe_intervals(strata: Sequence[Sequence[StoredRun]]) -> str:
    """Sentences that say what the intervals of these settings are over, and what they do not cover."""
    counts: dict[str, set[int]] = defaultdict(set)
    for runs in strata:
        if has_one_dataset(runs) and (credits := credits_of(runs[0])).units:
            unit = "tasks" if credits.are_tasks else "subjects" if credits.have_subjects else "episodes"
            counts[unit].add(len(set(credits.units)))
        for source in sources_of(runs):
            counts[source.name].add(len(set(source.units)))
    if not counts:
        return "One run of a setting gives no interval. Sweep seed to get one."
    if counts == {"tasks": {1}}:
        return "The problems of one task give no interval."
    kinds = [f"{min(its)} to " * (len(its) > 1) + f"{max(its)} {name}" for name, its in counts.items()]
    sentences = [f"Brackets hold 95% intervals, over {' and '.join(kinds)}."]
    alone = [runs for runs in strata if _has_one_actor(runs)]
    if alone:
        where = "They hold" if len(alone) == len(strata) else "Where a setting has one actor, they hold"
        sentences.append(f"{where} for that actor alone: sweep seed without fixing train.seed to cover other actors.")
    if any(_has_one_set_of_agents(runs) for runs in strata):
        sentences.append("A recognizer's agents come from one seed, and others may do better or worse.")
    elif max(counts[RECOGNIZER_SEEDS], default=0) == 2:
        sentences.append("Where the two recognizer seeds disagree the intervals are wide; a third would narrow them.")
    return " ".join(sentences)


def _has_one_actor(runs: Sequence[StoredRun]) -> bool:
    if has_one_dataset(runs):
        return not credits_of(runs[0]).have_subjects
    return runs[0].actor_id is not None and len({run.actor_id for run in runs}) == 1


def _has_one_set_of_agents(runs: Sequence[StoredRun]) -> bool:
    return bool(runs[0].summary.recognizer_models) and len({run.config.get("recognizer.seed") for run in runs}) == 1
