"""Turns a dataset, as its observer sees it, into problems: one in all, or one for each task, name or fold."""

import dataclasses
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np
from gymnasium import spaces

from gr_runner.data.dataset import Dataset
from gr_runner.data.tables import candidates_of, goals_held
from gr_runner.data.view_cache import ViewCache
from gr_runner.envs.pddl import Pddl
from gr_runner.errors import ConfigError, blaming
from gr_runner.evaluation.checks import allowed_goals, in_problem
from gr_runner.evaluation.problem import EpisodeQueries, Problem, Queries
from gr_runner.planning.pddl.syntax import canonical_action
from gr_runner.recognition.duplicates.cases import is_log
from gr_runner.recognition.setup import ProblemSetup
from gr_runner.tools.files import json_digest
from gr_runner.types import Goal, Observation, Vocabulary, canonical, goal_changes, renumbering


def problems_of(dataset: Dataset, setup: ProblemSetup, folds: int | None, seed: int) -> list[Problem]:
    """With `folds`, each problem asks about one fold's episodes, and may learn from all the others.

    Where the episodes name their problems, the folds are drawn within each of those.
    """
    key, problems = _question_key(dataset), []
    if dataset.tasks:
        for own, numbers in setups_by_task(dataset, setup, folds):
            reader = _QueryReader(dataset, _numbered_as(own.vocabulary or (), dataset.full_view))
            problems.append(Problem(own, partial(reader.queries, numbers, own.candidates.goals, None), key=key))
        return problems
    reader = _QueryReader(dataset, dataset.full_view)
    for name, part, own in _named_problems(dataset, setup, folds):
        with in_problem(name):
            fold_of, setups = (np.zeros(len(part), int), [own]) if folds is None else own.in_folds(part, folds, seed)
            goals = setups[0].candidates.goals
            allowed = allowed_goals(part, goals, set(goals) - set(own.facts.goals))
        numbers = np.array([row["episode"] for row in part.episodes])
        for fold, fold_setup in enumerate(setups):
            is_asked = fold_of == fold
            read = partial(reader.queries, numbers[is_asked], goals, None if allowed is None else allowed[is_asked])
            problems.append(Problem(fold_setup, read, None if folds is None else fold, name, key))
    return problems


def _question_key(dataset: Dataset) -> str:
    """A hash of all that decides the views. Keys that are off are left out, so that adding a key changes no id."""
    observe = {key: value for key, value in dataset.observer.settings.model_dump(mode="json").items() if value}
    if observe["rounding"] == "down":
        del observe["rounding"]
    in_order = {key: sorted(value) if isinstance(value, list) else value for key, value in observe.items()}
    return json_digest([dataset.digest, in_order, dataset.observer.seed])


def _named_problems(
    dataset: Dataset, setup: ProblemSetup, folds: int | None
) -> Iterator[tuple[str | None, Dataset, ProblemSetup]]:
    """Yields each problem that the episodes name, with its episodes and its setup.

    All episodes form one problem, without a name, if they name none or if nothing is learnt from episodes.
    """
    if not dataset.has_problems or (setup.training is None and folds is None):
        yield None, dataset, setup
        return
    to_learn_from = setup.training.by_problem() if setup.training else {}
    for name, part in dataset.by_problem().items():
        own = dataclasses.replace(setup, training=to_learn_from.get(name))
        if setup.training and own.training is None:
            raise ConfigError(
                f"data.train has no episode of the problem {name!r}. Add some, or remove that problem from data.path."
            )
        has_own_goals = setup.facts.domain.is_placeholder and is_log(dataset) and setup.assume.goals is None
        yield name, part, _with_own_goals(own, part) if has_own_goals else own


def _with_own_goals(setup: ProblemSetup, scored: Dataset) -> ProblemSetup:
    """Keeps the goals that one problem's cases name. A typed prior is over the goals of all problems together."""
    rows = [*scored.episodes, *(setup.training.episodes if setup.training else ())]
    named = {goal for row in rows for _, goal in goals_held(row)}
    named |= {goal for row in rows for goal in candidates_of(row) or ()}
    goals, assume = [goal for goal in setup.facts.goals if goal in named], setup.assume
    if assume.prior != "training" and (prior := setup.candidates.prior) is not None:
        weights = dict(zip(setup.facts.goals, prior.tolist(), strict=True))
        assume = assume.model_copy(update={"prior": [weights[goal] for goal in goals]})
    return dataclasses.replace(setup, facts=dataclasses.replace(setup.facts, goals=goals), assume=assume)


class _QueryReader:
    """Problems that share a reader stay, together, within the size of its cache of episodes."""

    def __init__(self, dataset: Dataset, read: Callable[[int], Observation]) -> None:
        self._dataset, self._read = dataset, read

    @cached_property
    def _cache(self) -> ViewCache:
        return ViewCache(self._dataset.observer, self._read)

    def queries(self, numbers: np.ndarray, candidates: list[Goal], allowed: np.ndarray | None) -> Queries:
        return Queries([self._observed(number) for number in numbers.tolist()], self._cache, candidates, allowed)

    def _observed(self, number: int) -> EpisodeQueries:
        row, observer = self._dataset.episodes[number], self._dataset.observer
        self._cache.full_view(number)  # Cached while its part of the file is at hand.
        recorded = self._dataset.trajectory(number)
        logged = observer.logged(recorded, false_readings=None)
        held = [(0, logged.goal)] if logged.step_goals is None else goal_changes(logged.step_goals)
        views = observer.selections(recorded)
        texts = {column: row.get(column) for column in ("name", "subject", "task", "problem")}
        is_inferred = bool(self._dataset.manifest.get("inferred_labels"))
        return EpisodeQueries(number, len(logged), held, views, **texts, label_may_be_inferred=is_inferred)


def setups_by_task(
    dataset: Dataset, setup: ProblemSetup, folds: int | None
) -> Iterator[tuple[ProblemSetup, np.ndarray]]:
    """Yields a setup for each task and set of candidates, with the numbers of its episodes. Each task is grounded.

    A recognizer must learn nothing of the files themselves. So the setups and the episodes are sorted by their content,
    since the order of the files often follows their goals.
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


def _numbered_as(vocabulary: Vocabulary, read: Callable[[int], Observation]) -> Callable[[int], Observation]:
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
