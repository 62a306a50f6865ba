"""Refuses a dataset and candidates whose scores would mean nothing, or would not fit in memory."""

import contextlib
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from gr_runner.data.dataset import Dataset
from gr_runner.data.tables import candidates_of, goals_held
from gr_runner.errors import ConfigError, blaming
from gr_runner.evaluation.problem import Problem
from gr_runner.planning.memory import available_memory
from gr_runner.recognition.candidates import Candidates
from gr_runner.recognition.duplicates.copies import copies_across
from gr_runner.recognition.plan import RecognizerPlan
from gr_runner.recognition.shortcuts import find_shortcut
from gr_runner.types import Goal, Json

_BYTES_PER_VIEW_AND_GOAL = 64  # At the peak: the score, the baseline's, and the copies that judging and writing make.
_BYTES_PER_STEP_AND_GOAL = 24  # `score_steps` is given at least one whole episode at a time.
_FEWER_VIEWS = "episodes, observe.fractions or observe.steps"


def in_problem(name: str | None) -> contextlib.AbstractContextManager[None]:
    """Puts the name of a problem, if it has one, before the message of any UserError."""
    return contextlib.nullcontext() if name is None else blaming(f"Problem {name!r}")


def require_problems_in_both(scored: Dataset | None, training: Dataset) -> None:
    """`scored` is None for episodes that have yet to be recorded, which name no problems."""
    if training.has_problems != bool(scored and scored.has_problems):
        raise ConfigError(
            "Of data.train and the episodes to score, only one names the problem of each episode, so it is unclear "
            "what each problem may learn from. Name the problems in both, or in neither."
        )


def allowed_goals(dataset: Dataset, goals: list[Goal], added: Collection[Goal] = ()) -> np.ndarray | None:
    """Marks each episode's own candidates, or returns None if none has any. Every episode has the `added` ones."""
    if "candidates" not in dataset.episodes[0]:
        return None
    choices = [{*added, *(candidates_of(row) or goals)} for row in dataset.episodes]
    allowed = np.array([[goal in choice for goal in goals] for choice in choices])
    if not allowed.any(axis=1).all():
        episode = dataset.episodes[allowed.any(axis=1).argmin()]["episode"]
        raise ConfigError(f"assume.goals leaves episode {episode} none of its candidates. Add one of them.")
    return allowed


def require_answers(candidates: Candidates, goals: Iterable[Goal], dataset: Dataset | None) -> None:
    """Refuses candidates that include no episode's goal. Until there is a `dataset`, those goals are `goals`."""
    if dataset is not None:
        goals = [goal for row in dataset.episodes for _, goal in goals_held(row)]
    if not set(goals) & set(candidates.goals):
        listed = ", ".join(candidates.label(goal) for goal in list(dict.fromkeys(goals))[:12])
        raise ConfigError(f"assume.goals holds no episode's goal, so nothing could be right. Add one of: {listed}.")


def refuse_overlap(scored: Dataset, training: Dataset) -> None:
    """Refuses episodes to learn from if one of them is a copy of an episode to score in the same problem."""
    to_learn_from = training.by_problem()
    for name, part in scored.by_problem().items():
        with in_problem(name):
            _refuse_copies(part, to_learn_from[name])


def _refuse_copies(scored: Dataset, training: Dataset) -> None:
    if overlap := copies_across(scored, training):
        index, twins_index = next(iter(overlap.items()))
        episode, twin = scored.episodes[index], training.episodes[twins_index]
        is_simulated = all(row.get("reset_seed") is not None for row in (episode, twin))
        raise ConfigError(
            f"data.train repeats {len(overlap)} of the {len(scored)} episodes to score, whole or in part, so the "
            f"recognizer would know the answer. For example, its {_named(training, twin)} repeats "
            f"{_named(scored, episode)}. "
            + ("Make the two with different seeds." if is_simulated else "Keep each recording in only one of the two.")
        )


def _named(dataset: Dataset, episode: Json) -> str:
    kind = "case" if dataset.vocabulary else "track"
    return f"episode {episode['episode']}" if episode.get("name") is None else f"{kind} {episode['name']!r}"


def require_memory_for_scores(
    plan: RecognizerPlan, episodes: int, dataset: Dataset | None, problems: Sequence[Problem]
) -> None:
    """Refuses a run whose scores cannot fit in memory. Until it records its episodes, it has no dataset or problems."""
    setups = [problem.setup for problem in problems] or [plan.setup]
    goals = len({goal for setup in setups for goal in setup.candidates.goals})
    views = episodes * len(plan.setup.observe.view_kinds)
    _require_memory(views * _BYTES_PER_VIEW_AND_GOAL, f"{views:,} views", goals, _FEWER_VIEWS)
    if plan.is_outside:
        return
    recognizer = plan.build()
    if dataset and find_shortcut(recognizer, "score_steps") and not find_shortcut(recognizer, "stream_steps"):
        steps = max(row["length"] for row in dataset.episodes)
        _require_memory(steps * _BYTES_PER_STEP_AND_GOAL, f"an episode of {steps:,} steps", goals, "points in a track")


def _require_memory(bytes_per_goal: int, what: str, goals: int, to_reduce: str) -> None:
    if (size := bytes_per_goal * goals) > (room := available_memory()):
        raise ConfigError(
            f"Scoring {what} × {goals:,} goals takes about {size / 2**30:,.1f} GiB of memory, and "
            f"{room / 2**30:,.1f} GiB are available. Use fewer candidates (assume.goals), or fewer {to_reduce}."
        )
