"""Keeping a recognizer from learning which start a scenario file gives to which goal."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from gr_runner.data.dataset import Dataset
from gr_runner.envs.domain import Domain
from gr_runner.errors import ConfigError
from gr_runner.recognition.context import Example
from gr_runner.types import Goal, goal_identity

_MOST_TELLING_SHARE = 0.1  # Of the episodes. In a large file, a few starts may well have one goal by chance.


def starts_tell_goals(domain: Domain, goals: Sequence[Goal], training: Dataset | None) -> bool:
    """Whether many of the episodes to learn from begin at a start that belongs to their goal alone.

    Without `training`, those episodes are the scenario file's own.
    """
    world = domain.occupancy_map()
    if world is None or not world.scenario_starts or len(goals) < 2:
        return False
    cells = [world.cell(goal_identity(goal) or ()) for goal in goals]
    starts = {cell: world.scenario_starts.get(cell, []) for cell in cells}
    goals_of_start = Counter(start for its_starts in starts.values() for start in set(its_starts))
    own_starts = {cell: {start for start in starts[cell] if goals_of_start[start] == 1} for cell in cells}
    if training is None:
        shares = [sum(start in own_starts[cell] for start in each) / max(1, len(each)) for cell, each in starts.items()]
    else:
        shares = [
            world.cell(domain.position(episode.states)[0].tolist()) in own_starts[cell]
            for episode in training
            if (cell := world.cell(goal_identity(episode.goal) or ())) in starts and episode.has_states
        ]
    return sum(shares) > _MOST_TELLING_SHARE * len(shares)


class RefusedExamples(Sequence[Example]):
    """Stands in for such episodes, so that only a recognizer that reads them is refused."""

    def __init__(self, recognizer: str, count: int) -> None:
        self._recognizer, self._count = recognizer, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> NoReturn:
        self.refuse()

    def __iter__(self) -> Iterator[Example]:
        self.refuse()

    def refuse(self) -> NoReturn:
        raise ConfigError(
            f"recognizer={self._recognizer} would learn the goal from the start alone: env.scenarios gives the goals "
            "starts of their own, and the episodes to learn from begin there too. Record the episodes with "
            "env.starts=random, or leave out data.folds and data.train, so that it learns from simulated episodes."
        )
