"""Refuses a run in which the oracle could not be exact."""

import shlex
from collections.abc import Iterator

from gr_runner.actors.noise import Epsilon, Gaussian, NoNoise, RandomOptimalism
from gr_runner.agents.importing.loading import load
from gr_runner.agents.plan import AgentPlan
from gr_runner.config.schema import RunSettings
from gr_runner.errors import UnfitRecognizerError
from gr_runner.evaluation.oracle.grids import size_of
from gr_runner.experiments.runs.recording import Recording
from gr_runner.experiments.runs.stored import StoredEpisodes
from gr_runner.recognition.candidates import read_goals

MAX_TABLE_SIZE = 10**8
"""States × steps × goals. The tables then take 800 MB."""
_LEAST_STEPS = 100  # Asking the actor about a state takes about as long as this many steps of the programme.

Obstacle = tuple[str, str]
"""Why the oracle cannot be exact, and what to change."""


def require_exact(settings: RunSettings, episodes: Recording | StoredEpisodes) -> None:
    """Raises UnfitRecognizerError, with all the reasons at once."""
    if isinstance(episodes, Recording):
        obstacles = [*_in_actor(settings, episodes), *_in_views(settings, episodes), *_in_world(settings, episodes)]
    else:
        obstacles = [("The actor of stored episodes is unknown.", "Record them in this run, without data.path.")]
    if obstacles:
        lines = [f"recognizer={settings.recognizer['name']} cannot be exact here."]
        raise UnfitRecognizerError("\n".join([*lines, *(f"- {reason} {fix}" for reason, fix in obstacles)]))


def _set(*overrides: str) -> str:
    return f"Set {shlex.join(overrides)}."


def _in_actor(settings: RunSettings, recording: Recording) -> Iterator[Obstacle]:
    if not recording.actor_plan.is_direct:
        yield "The chances of this actor's actions are unknown.", "Use actor=planner or actor=agent."
    elif recording.agents and _remembers(settings, recording.agents):
        yield "The agent has a memory.", "Use one without recurrence, train.frame_stack or train.time_feature."
    if settings.rollout.guidance:
        yield "The chances of guided actions are unknown.", _set("rollout.guidance=0")
    if type(recording.noise) not in (NoNoise, Epsilon, Gaussian, RandomOptimalism):
        yield "The chances of this noise are unknown.", "Use a built-in noise."


def _remembers(settings: RunSettings, agents: AgentPlan) -> bool:
    if spec := agents.first_spec:
        train, algorithm = spec.learning.train, spec.learning.algorithm
        return train.time_feature or train.frame_stack > 1 or algorithm.target.endswith("RecurrentPPO")
    return any(load(files, settings.model.trust_pickle).remembers for files in agents.loaded.values())


def _in_views(settings: RunSettings, recording: Recording) -> Iterator[Obstacle]:
    observe = settings.observe
    if errors := [key for key in ("outliers", "missing", "spurious", "swapped") if getattr(observe, key)]:
        yield "False and lost readings are not modelled.", _set(*(f"observe.{key}=0" for key in errors))
    if observe.own_modes:
        yield "The chances of your own mode's views are unknown.", "Use the modes prefix, subset and window."
    has_gaps = {"subset", "window"} & set(observe.modes) and min(observe.fractions, default=1) < 1
    if has_gaps and not observe.step_numbers:
        yield "Subsets and windows need their steps' numbers.", _set("observe.step_numbers=true")
    assumed, goals = settings.assume.goals, set(recording.goals)
    if assumed is not None and set(read_goals(assumed, "assume.goals", recording.domain, {})) != goals:
        yield "The candidates must be the goals that the actor pursues.", "Leave out assume.goals."


def _in_world(settings: RunSettings, recording: Recording) -> Iterator[Obstacle]:
    domain = recording.domain
    if domain.wrappers:
        yield "The effect of wrappers is unknown.", _set("env.wrappers=[]")
    elif not (domain.is_built_in() and domain.way_geometry().is_shortest):
        yield f"It has no model of env={domain.name}.", "Use a map, a grid, a maze or panda_reach."
    elif domain.motion_model() in ("eight_moves", "turn_and_step"):
        if getattr(domain, "image", False):
            yield "The agent's images are not modelled.", _set("env.image=false")
        (states, limit), goals = size_of(domain), len(recording.goals)
        if states * max(limit, _LEAST_STEPS) * goals > MAX_TABLE_SIZE:
            size = f"{states:,} states × {max(limit, _LEAST_STEPS):,} steps × {goals:,} goals"
            yield f"{size} are over {MAX_TABLE_SIZE:,}.", "Lower env.max_steps, or use fewer goals or a smaller map."
    else:
        yield from _in_continuous_world(settings, recording)


def _in_continuous_world(settings: RunSettings, recording: Recording) -> Iterator[Obstacle]:
    domain, observe, rollout = recording.domain, settings.observe, settings.rollout
    if rollout.require_success:
        yield "The chance of success is unknown in a continuous world.", _set("rollout.require_success=false")
    if min(observe.fractions, default=1) < 1:
        fix = _set("observe.fractions=[1]", "observe.steps=[5,10,20]")
        yield "A fraction depends on how long the episode goes on, which is unknown in a continuous world.", fix
    if "actions" not in observe.channels:
        yield "Only the actions have a known density.", _set("observe.channels=[states,actions]")
    if getattr(domain, "start_jitter", 0) or ((starts := domain.start_cells()) and not starts.only):
        yield "Episodes are replayed, which needs one start.", _set("env.starts=null", "env.start_jitter=0")
    if settings.actor.get("temperature") and not rollout.deterministic:
        yield "The planner's errors of heading are not modelled.", _set("actor.temperature=0")
