"""What varies among the runs of one setting, and so gives an interval its units: actors, seeds or episodes."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from gr_runner.report.analysis.grouping import is_determined_by
from gr_runner.report.loading.queries import credits_of
from gr_runner.report.loading.runs import StoredRun

RECOGNIZER_SEEDS = "recognizer seeds"


class Source(NamedTuple):
    """A source of variation among runs, such as the actor."""

    name: str
    units: list[Hashable]
    """The unit of each run."""
    is_main: bool
    """Whether this is the source that changes the episodes."""


def has_one_dataset(runs: Sequence[StoredRun]) -> bool:
    return len({run.dataset_id for run in runs}) == 1


def sources_of(runs: Sequence[StoredRun]) -> list[Source]:
    """The sources that vary. One that only subdivides another's units is left out, as those hold its variation."""
    seeds, actors = [run.config["seed"] for run in runs], [run.actor_id for run in runs]
    candidates: dict[str, Sequence[Hashable]] = {"seeds": seeds, "actors": actors}
    if not is_determined_by(actors, [seeds]) or len(set(actors)) < len(set(seeds)):
        candidates = {"actors": actors, "seeds": seeds}
    candidates["datasets"] = [run.dataset_id for run in runs]
    candidates[RECOGNIZER_SEEDS] = [run.config.get("recognizer.seed") for run in runs]

    # Agents that are trained from one seed in two environments have nothing in common.
    world = runs[0].text("env.name"), runs[0].text("env.id")
    sources: list[Source] = []
    for name, levels in candidates.items():
        if len(set(levels)) > 1 and not any(is_determined_by(source.units, [levels]) for source in sources):
            is_main = not has_one_dataset(runs) and not sources
            shown = "actors" if name == "seeds" and len(set(actors)) == len(set(seeds)) and not sources else name
            sources.append(Source(shown, [(world, name, level) for level in levels], is_main))
    return sources


def unit_counts(strata: Iterable[Sequence[StoredRun]]) -> dict[str, tuple[int, int]]:
    """For each kind of unit that intervals are over, the fewest and the most units that a setting has."""
    counts: dict[str, list[int]] = {}
    for runs in strata:
        if has_one_dataset(runs) and (credits := credits_of(runs[0])).units:
            counts.setdefault("subjects" if credits.have_subjects else "episodes", []).append(len(set(credits.units)))
        for source in sources_of(runs):
            counts.setdefault(source.name, []).append(len(set(source.units)))
    return {name: (min(its), max(its)) for name, its in counts.items()}


def describe_intervals(strata: Sequence[Sequence[StoredRun]]) -> str:
    """Sentences that say what the intervals of these settings are over, and what they do not cover."""
    counts = unit_counts(strata)
    if not counts:
        return "One run of a setting gives no interval. Sweep seed to get one."
    kinds = [f"{low if low == high else f'{low} to {high}'} {name}" for name, (low, high) in counts.items()]
    sentences = [f"Brackets hold 95% intervals, over {' and '.join(kinds)}."]
    alone = [runs for runs in strata if _has_one_actor(runs)]
    if alone:
        where = "They hold" if len(alone) == len(strata) else "Where a setting has one actor, they hold"
        sentences.append(f"{where} for that actor alone: sweep seed without fixing train.seed to cover other actors.")
    if any(_has_one_set_of_agents(runs) for runs in strata):
        sentences.append("A recognizer's agents come from one seed, and others may do better or worse.")
    elif counts.get(RECOGNIZER_SEEDS, (0, 0))[1] == 2:
        sentences.append("Where the two recognizer seeds disagree the intervals are wide; a third would narrow them.")
    return " ".join(sentences)


def _has_one_actor(runs: Sequence[StoredRun]) -> bool:
    if has_one_dataset(runs):
        return not credits_of(runs[0]).have_subjects
    return runs[0].actor_id is not None and len({run.actor_id for run in runs}) == 1


def _has_one_set_of_agents(runs: Sequence[StoredRun]) -> bool:
    return bool(runs[0].summary.recognizer_models) and len({run.config.get("recognizer.seed") for run in runs}) == 1
