"""Splits imported problem files by task and candidates, so that a recognizer learns nothing of the files themselves."""

import dataclasses
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterator

import numpy as np
from gymnasium import spaces

from gr_runner.data.dataset import Dataset
from gr_runner.data.tables import candidates_of
from gr_runner.envs.pddl import Pddl
from gr_runner.errors import ConfigError, blaming
from gr_runner.planning.pddl.syntax import canonical_action
from gr_runner.recognition.setup import ProblemSetup
from gr_runner.tools.files import json_digest
from gr_runner.types import Goal, Observation, Vocabulary, canonical, renumbering


def setups_by_task(
    dataset: Dataset, setup: ProblemSetup, folds: int | None
) -> Iterator[tuple[ProblemSetup, np.ndarray]]:
    """Yields a setup for each task and set of candidates, with the numbers of its episodes. Each task is grounded.

    The setups and the episodes are sorted by their content, since the order of the files often follows their goals.
    """
    _refuse_unfit_keys(dataset, setup, folds)
    groups: dict[tuple[str, tuple[Goal, ...]], list[tuple[str, int]]] = defaultdict(list)
    for row, trajectory in zip(dataset.episodes, dataset, strict=True):
        goals = tuple(canonical(candidates_of(row) or dataset.goals))
        groups[row["task"], goals].append((json_digest(trajectory.action_names), row["episode"]))
    for (task, goals), members in sorted(groups.items()):
        domain = Pddl.from_texts(*dataset.tasks[task])
        with blaming(f"data.path: {dataset.episodes[members[0][1]].get('name')}"):
            vocabulary = domain.vocabulary() or ()
        facts = dataclasses.replace(
            setup.facts,
            domain=domain,
            goals=list(goals),
            goal_names={goal: str(goal) for goal in goals},
            action_space=spaces.Discrete(len(vocabulary)),
            vocabulary=vocabulary,  # The dataset's vocabulary would reveal which actions the files observe.
        )
        yield dataclasses.replace(setup, facts=facts), np.array([number for _, number in sorted(members)])


def _refuse_unfit_keys(dataset: Dataset, setup: ProblemSetup, folds: int | None) -> None:
    learning = "the files of one task often show parts of the same plan, so none may be learnt from"
    drawing = "false actions would be drawn from all of their tasks together"
    unfit = {
        "data.folds": folds is not None and learning,
        "data.train": setup.training is not None and "each is scored from its own PDDL alone",
        "assume.goals": setup.assume.goals is not None and "each lists its own candidates",
        "assume.prior": setup.assume.prior not in (None, "uniform") and "each lists its own candidates, in no order",
        "observe.spurious": setup.observe.spurious and len(dataset.tasks) > 1 and drawing,
        "observe.outliers": setup.observe.outliers and len(dataset.tasks) > 1 and drawing,
    }
    for key, reason in unfit.items():
        if reason:
            raise ConfigError(f"{key} does not fit problem files: {reason}. Leave it out.")


def numbered_as(vocabulary: Vocabulary, read: Callable[[int], Observation]) -> Callable[[int], Observation]:
    """Wraps `read` to number a view's actions by `vocabulary`. Other names, such as noise, get numbers beyond it."""
    number_of = {name: number for number, name in enumerate(vocabulary)}

    def renumbered(episode: int) -> Observation:
        view = read(episode)
        names = [canonical_action(name) for name in view.action_names or ()]
        others = tuple(dict.fromkeys(name for name in names if name not in number_of))
        beyond = {name: number for number, name in enumerate(others, start=len(vocabulary))}
        actions = renumbering(names, ChainMap(number_of, beyond))
        return dataclasses.replace(view, actions=actions, vocabulary=vocabulary + others)

    return renumbered
