"""Whether the scores of a run fit in memory."""

from gr_runner.data.reader import Dataset
from gr_runner.errors import ConfigError
from gr_runner.planning.memory import free_memory
from gr_runner.recognition.plan import RecognizerPlan
from gr_runner.recognition.prepared import has_shortcut

_BYTES_A_VIEW_AND_GOAL = 64  # At the peak: the score, the baseline's, and the copies that judging and writing make.
_BYTES_A_STEP_AND_GOAL = 24  # Of the one episode that `score_steps` is given at the least.


def require_memory_for_scores(setup: RecognizerPlan, episodes: int, dataset: Dataset | None) -> None:
    """`dataset` is None until the episodes have been made."""
    goals, views = len(setup.candidates.goals), episodes * len(setup.observe.modes) * len(setup.observe.fractions)
    _require(views * goals * _BYTES_A_VIEW_AND_GOAL, f"{views:,} views", goals, "episodes or observe.fractions")
    recognizer = setup.build()
    if dataset is not None and has_shortcut(recognizer, "score_steps") and not has_shortcut(recognizer, "stream_steps"):
        steps = max(row["length"] for row in dataset.episodes)
        _require(steps * goals * _BYTES_A_STEP_AND_GOAL, f"an episode of {steps:,} steps", goals, "points in a track")


def _require(size: int, what: str, goals: int, to_reduce: str) -> None:
    if size > (room := free_memory()):
        raise ConfigError(
            f"Scoring {what} × {goals:,} goals takes about {size / 2**30:,.1f} GiB of memory, and "
            f"{room / 2**30:,.1f} GiB are available. Use fewer candidates (assume.goals), or fewer {to_reduce}."
        )
