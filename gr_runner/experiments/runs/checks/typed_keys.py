"""Finds the training keys that the user typed and that have no effect.

Keys in a recipe or an experiment file are not checked, since a file may serve several algorithms.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from gr_runner.agents.checks.idle import idle_keys
from gr_runner.agents.importing.inheritance import differences_from_parent
from gr_runner.agents.importing.layouts import ModelChoice, find
from gr_runner.agents.spec import FIXED_BY_PARENT, ModelSpec
from gr_runner.agents.zoo.recipe import typed_leaves
from gr_runner.config.sections import flatten, is_under
from gr_runner.errors import ConfigError
from gr_runner.experiments.runs.plan import Plan
from gr_runner.tools import console
from gr_runner.types import same_state

_RECOGNIZER_PREFIXES = {"recognizer.agent.train.": "train.", "recognizer.agent.params.": "algorithm.params."}
_ONLY_FOR_THE_ACTOR = ("train.init_from", "train.zoo_recipe", "train.goals", "train.seed")
_FIXED_BY_PARENT = (
    *(f"algorithm.params.{name}" for name in FIXED_BY_PARENT),
    "train.time_feature",
    "train.frame_stack",
    "train.waves",
    "train.normalize.observations",
    "train.normalize.clip_observations",
)
_STARTS_COMPARED = 5


class TypedKeys:
    """Collects the typed keys that are idle: that have no effect. One refuses a single run, and warns in a sweep."""

    def __init__(self) -> None:
        self._jobs = 0
        self._idle_jobs: Counter[str] = Counter()
        self.reasons: dict[str, str] = {}
        """For each idle key, the words that complete the sentence "KEY has no effect ..."."""
        self._notes: dict[str, None] = {}

    def add(self, plan: Plan) -> "TypedKeys":
        typed = typed_leaves(plan.job.overrides)
        idle = dict(_idle_among(typed, plan))
        self._jobs += 1
        self._idle_jobs.update(idle.keys())
        self.reasons = idle | self.reasons
        self._notes |= dict.fromkeys(_inheritance_notes(typed, plan))
        return self

    def refuse_idle(self) -> None:
        if self.reasons:
            key = min(self.reasons)
            raise ConfigError(f"{key} has no effect {self.reasons[key]}, or leave the key out.")
        self.warn()

    def warn(self) -> None:
        for key, reason in sorted(self.reasons.items()):
            share = "every job" if self._idle_jobs[key] == self._jobs else "some jobs"
            console.warn(f"In {share} of this sweep, {key} has no effect {reason}.")
        for note in self._notes:
            console.warn(f"train.init_from: {note}")


def _idle_among(typed: set[str], plan: Plan) -> Iterator[tuple[str, str]]:
    if plan.agents and (spec := plan.agents.first_spec):
        yield from _idle_in(spec, {key: key for key in typed}, plan, {})
    own_names = {
        key: own + key.removeprefix(prefix)
        for key in typed
        for prefix, own in _RECOGNIZER_PREFIXES.items()
        if key.startswith(prefix)
    }
    if plan.recognizer_specs:
        reason = (
            "on a recognizer's agents, which choose their own goals and start afresh. Use recognizer.seed to vary them"
        )
        yield from _idle_in(plan.recognizer_specs[0], own_names, plan, dict.fromkeys(_ONLY_FOR_THE_ACTOR, reason))


def _idle_in(spec: ModelSpec, names: dict[str, str], plan: Plan, also: dict[str, str]) -> Iterator[tuple[str, str]]:
    """`names` maps each typed key to its name in the spec's settings. `also` adds idle keys, with their reasons."""
    assert plan.facts.action_space is not None
    idle = idle_keys(spec, plan.facts.observation_space, plan.facts.action_space) | also
    values = flatten(spec.learning.model_dump())
    for key, name in names.items():
        if not values.get(name):  # Setting an unused key to false or null is harmless, so allow it.
            continue
        if name == "train.random_starts" and not _has_random_starts(spec):
            yield key, f"on env={spec.domain.name}, which has no random starts. Write an adapter (docs/extending.md)"
        yield from ((key, reason) for section, reason in idle.items() if is_under(name, [section]))


def _has_random_starts(spec: ModelSpec) -> bool:
    """Whether asking the environment for a random start changes where it starts."""
    domain = spec.domain
    goal = spec.goals[0] if spec.goals else domain.goal_pool()[0]
    with domain.make() as usual, domain.make() as other:
        same = [
            same_state(domain.reset(usual, goal, seed, False), domain.reset(other, goal, seed, True))
            for seed in range(_STARTS_COMPARED)
        ]
    return not all(same)


def _inheritance_notes(typed: set[str], plan: Plan) -> list[str]:
    """Warnings about how the training differs from that of its parent, or from what was typed."""
    spec = plan.agents.first_spec if plan.agents else None
    if spec is None or spec.parent is None or not spec.parent.inherited_params:
        return []
    fixed = sorted(key for key in typed if is_under(key, _FIXED_BY_PARENT))
    notes = differences_from_parent(
        find(Path(spec.parent.path), ModelChoice()), spec.learning, spec.parent.trust_pickle, typed
    )
    if fixed:
        notes.insert(0, f"The parent fixes the network and its inputs, so these are not used: {', '.join(fixed)}.")
    return notes
