"""What must hold of a dataset and the candidates for a score to mean anything."""

import hashlib
from collections.abc import Iterable

import numpy as np

from gr_runner.dataset.reader import Dataset
from gr_runner.dataset.tables import candidates_of, goals_held
from gr_runner.errors import ConfigError
from gr_runner.recognition.candidates import Candidates
from gr_runner.types import Goal, Trajectory, state_matrix


def allowed_goals(dataset: Dataset, goals: list[Goal]) -> np.ndarray | None:
    """(episodes, goals): which each episode chooses among, or None for all. An added goal is a candidate in all."""
    if "candidates" not in dataset.episodes[0]:
        return None
    added = set(goals) - set(dataset.goals)
    choices = [added.union(candidates_of(row) or goals) for row in dataset.episodes]
    allowed = np.array([[goal in choice for goal in goals] for choice in choices])
    if not allowed.any(axis=1).all():
        episode = int(allowed.any(axis=1).argmin())
        raise ConfigError(f"assume.goals leaves episode {episode} none of its candidates. Add one of them.")
    return allowed


def require_answers(candidates: Candidates, goals: Iterable[Goal], dataset: Dataset | None) -> None:
    """`dataset` is None until the episodes, toward `goals`, have been made."""
    if dataset is not None:
        allowed_goals(dataset, candidates.goals)
        goals = [goal for row in dataset.episodes for _, goal in goals_held(row)]
    if not set(goals) & set(candidates.goals):
        listed = ", ".join(candidates.label(goal) for goal in list(dict.fromkeys(goals))[:12])
        raise ConfigError(f"assume.goals holds no episode's goal, so nothing could be right. Add one of: {listed}.")


def refuse_overlap(scored: Dataset, training: Dataset) -> None:
    learned = {_fingerprint(trajectory): episode for episode, trajectory in enumerate(training)}
    for episode, trajectory in enumerate(scored):
        if (twin := learned.get(_fingerprint(trajectory))) is not None:
            raise ConfigError(
                f"Episode {twin} of data.train is episode {episode} of those to score, so the recognizer would know "
                "the answer. Make the two with different seeds, or keep each episode in only one."
            )


def _fingerprint(trajectory: Trajectory) -> bytes:
    """With its seed and name: on a grid, two different episodes may well take the same path."""
    identity = repr((trajectory.reset_seed, trajectory.name, trajectory.subject)).encode()
    return hashlib.sha256(identity + state_matrix(trajectory.states).astype(np.float64).tobytes()).digest()
