"""Who won: contenders, such as recognizers, are compared two at a time, on the settings that both were run in."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gr_runner.report.analysis import estimates
from gr_runner.report.analysis.grouping import PAIR, Group, Strata, full_key, is_determined_by, runs_of, section_of
from gr_runner.report.analysis.metrics import (
    CELLS_VISITED,
    HEADLINES,
    OF_KEPT_EPISODES,
    has_rejections,
    headline_views,
    kind_of,
)
from gr_runner.report.loading.runs import StoredRun, accuracy_of
from gr_runner.tools.stats import Estimate

_USUAL_CONTENDERS = ("recognizer.name", "recognizer.", "algorithm.name", "curiosity.name", PAIR)
_RECOGNIZERS_TRAINING_KEYS = ("data.folds", "data.train")
_EQUAL = 1e-12
_MOST_IN_DUELS = 50  # Contenders with lower means than these are compared only with the leader.


@dataclass(frozen=True, eq=False)
class Contender:
    """One choice of the compared keys, such as a recognizer, with its groups in all settings."""

    values: dict[str, str]
    groups: dict[tuple[str, ...], Group]
    """By setting, which is the values of all other keys."""

    @property
    def runs(self) -> list[StoredRun]:
        return runs_of(self.strata)

    @functools.cached_property
    def strata(self) -> Strata:
        by_setting = self.groups.items()
        return {(*setting, *stratum): runs for setting, group in by_setting for stratum, runs in group.strata.items()}


class Duel(NamedTuple):
    """The leader against one rival, on the settings and seeds that both have."""

    rival: Contender
    settings: int
    leader_mean: Estimate
    rival_mean: Estimate
    lead: Estimate
    """Positive if the leader is better, also for a metric where less is better."""

    @property
    def is_clear(self) -> bool:
        return self.lead.low > 0

    @property
    def is_level(self) -> bool:
        return abs(self.lead.value) < _EQUAL


class Rank(NamedTuple):
    """A row of the ranking. The leader has no duel."""

    contender: Contender
    mean: Estimate
    settings: int
    duel: Duel | None = None


class Contest:
    """Ranks the contenders by one metric. The oracle is no contender.

    Attributes:
        keys: The keys that make up a contender. `setting_keys` are the others.
        means: The mean of each contender that has the metric, over all its own settings.
        is_balanced: Whether all contenders have the same settings and seeds, so that their means can be compared.
        duels: The leader against each rival, the closest first.
        unmet: The contenders that share no setting and seed with the leader.
    """

    def __init__(self, groups: Sequence[Group], wanted_metrics: Sequence[str], wanted_key: str | None) -> None:
        self.metric = wanted_metrics[0] if wanted_metrics else _deciding_metric(groups)
        self.better = kind_of(self.metric).better or 1
        self.keys = _contender_keys(groups, wanted_key)
        others = [key for key in groups[0].values if key not in (*self.keys, PAIR)]
        self.setting_keys = [key for key in others if not self.is_parameter(key)]
        members: dict[tuple[str, ...], dict[tuple[str, ...], Group]] = defaultdict(dict)
        for each in (each for each in groups if not each.is_oracle):
            members[tuple(each.values[key] for key in self.keys)][self.setting_of(each)] = each
        self.contenders = [Contender(dict(zip(self.keys, values, strict=True)), its) for values, its in members.items()]
        self.means = {
            each: mean
            for each in self.contenders
            if (mean := estimates.means(each.strata, [self.metric]).get(self.metric))
        }
        self.is_balanced = estimates.are_balanced(
            estimates.with_metric(each.strata, self.metric) for each in self.means
        )
        self.leader = self._leader()
        duels = [self._duel(self.leader, each) for each in self.means if self.leader and each is not self.leader]
        self.duels = sorted((duel for duel in duels if duel), key=lambda duel: duel.lead.value)
        met = {self.leader, *(duel.rival for duel in self.duels)}
        self.unmet = [each for each in self.means if each not in met]

    def ranking(self) -> list[Rank]:
        """The leader, then its rivals. A rival's mean is over the settings that it shares with the leader."""
        if self.leader is None or not self.duels:
            return []
        rivals = [
            Rank(duel.rival, self.means[duel.rival] if self.is_balanced else duel.rival_mean, duel.settings, duel)
            for duel in self.duels
        ]
        return [Rank(self.leader, self.means[self.leader], len(self.leader.strata)), *rivals]

    def setting_of(self, group: Group) -> tuple[str, ...]:
        return tuple(group.values[key] for key in self.setting_keys)

    def is_parameter(self, key: str) -> bool:
        """Whether the key is a parameter of the compared option, such as `recognizer.beta` when recognizers compete."""
        return bool(self.keys) and self.keys[0].endswith(".name") and key.startswith(section_of(self.keys[0]))

    def lead(self, one: Strata, other: Strata) -> Estimate | None:
        """By how much `one` is better than `other`, on the settings and seeds that both have."""
        ahead, behind = (one, other) if self.better > 0 else (other, one)
        return estimates.differences(ahead, behind, [self.metric], same_data=self.is_of_recognizers).get(self.metric)

    @property
    def is_of_recognizers(self) -> bool:
        return bool(self.keys) and self.keys[0].startswith("recognizer.")

    def _leader(self) -> Contender | None:
        """The contender with the best mean if all have the same settings, and else the one that loses fewest duels.

        Where settings differ, a mean would reward the contender that was run in the easier ones.
        """
        by_mean = sorted(self.means, key=lambda each: -self.better * self.means[each].value)
        if self.is_balanced:
            return next(iter(by_mean), None)
        leads: dict[Contender, list[float]] = defaultdict(list)
        for one, other in itertools.combinations(by_mean[:_MOST_IN_DUELS], 2):
            if lead := self.lead(one.strata, other.strata):
                leads[one].append(lead.value)
                leads[other].append(-lead.value)

        def standing(each: Contender) -> tuple[int, int, float]:
            return -sum(lead < -_EQUAL for lead in leads[each]), len(leads[each]), sum(leads[each])

        return max(leads, key=standing, default=None)

    def _duel(self, leader: Contender, rival: Contender) -> Duel | None:
        if (lead := self.lead(leader.strata, rival.strata)) is None:
            return None
        sides = estimates.matched(leader.strata, rival.strata, same_data=self.is_of_recognizers)
        leaders, rivals = (estimates.means(side, [self.metric])[self.metric] for side in sides)
        return Duel(rival, len(sides[0]), leaders, rivals, lead)

    @functools.cached_property
    def losses(self) -> list[tuple[Group, Contender, Estimate]]:
        """The leader's groups in which a rival does better, with the best rival and its lead. The worst come first."""
        found = []
        for setting, group in self.leader.groups.items() if self.leader else ():
            leads = [
                (group, duel.rival, lead)
                for duel in self.duels
                if setting in duel.rival.groups and (lead := self.lead(duel.rival.groups[setting].strata, group.strata))
            ]
            if leads and (best := max(leads, key=lambda entry: entry[2].value))[2].value > _EQUAL:
                found.append(best)
        return sorted(found, key=lambda entry: -entry[2].value)


def _deciding_metric(groups: Sequence[Group]) -> str:
    """Accuracy if any run has it; else the first headline metric that all runs have, and in which they differ."""
    runs = [run for each in groups for run in each.runs]
    accuracy = accuracy_of(headline_views(groups))
    if any(accuracy in run.metrics for run in runs):
        return accuracy
    shared = [name for name in HEADLINES if all(name in run.metrics for run in runs)]
    if has_rejections(groups):
        shared = [name for name in shared if name not in OF_KEPT_EPISODES]
    if all(run.config["curiosity.name"] == "none" for run in runs):  # Only curiosity aims at visiting cells.
        shared = [name for name in shared if name != CELLS_VISITED]
    varying = [name for name in shared if len({run.metrics[name] for run in runs}) > 1]
    return next(iter([*varying, *shared, *runs[0].metrics]), accuracy)


def _contender_keys(groups: Sequence[Group], wanted: str | None) -> list[str]:
    """The key that is compared, followed by those parameters of its option that distinguish contenders."""
    columns = {key: [each.values[key] for each in groups] for key in groups[0].values}
    if wanted is not None:
        main = full_key(wanted, columns, "--compare", f"the groups differ only in {', '.join(columns) or 'seeds'}")
    else:
        usual = [key for start in _USUAL_CONTENDERS for key in columns if key.startswith(start)]
        main = next(iter([*usual, *(key for key in columns if not key.startswith("env.")), *columns]), "")
    if not main:
        return []
    own = [key for key in columns if key != main and main.endswith(".name") and key.startswith(section_of(main))]
    fixed_by_main = {key for key in columns if is_determined_by(columns[key], [columns[main]])}
    if main == PAIR:
        own = [key for key in columns if key != PAIR and key in fixed_by_main and not key.startswith("env.")]
    if main == "recognizer.name":
        own += [key for key in columns if key in _RECOGNIZERS_TRAINING_KEYS and key in fixed_by_main]
    rest = [column for key, column in columns.items() if key not in (*own, PAIR)]
    # A parameter that is merely set anew for each environment does not make a new contender.
    return [main, *(key for key in own if key in fixed_by_main or not is_determined_by(columns[key], rest))]
