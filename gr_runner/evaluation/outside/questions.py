"""Turns queries into questions: JSON objects that hold a view and its candidates, and no hint of the answer."""

import base64
import hmac
import json
from collections import Counter
from collections.abc import Iterator
from itertools import compress

import numpy as np

from gr_runner.envs.spaces import blank_states, without_keys
from gr_runner.errors import ConfigError
from gr_runner.evaluation.problem import Problem
from gr_runner.recognition.reads import EVERYTHING, Reads, limited_view
from gr_runner.recognition.setup import ProblemSetup
from gr_runner.types import Json, Observation, goal_json, state_parts

_TAG_LETTERS = 4
_ID_LETTERS = 12  # 60 bits, so two of a million questions share an id in fewer than one run in a million.
_MOST_COORDINATES = 3  # Without goals to compare with, a longer vector is not taken for a position.
MAX_NUMBERS_IN_A_STEP = 10_000
"""Larger states are camera images. As JSON, a single view of them would be a line of many megabytes."""


def question_ids(problem: Problem) -> list[str]:
    """The id of each row of the problem's queries: the run's tag, a hyphen, and a hash, all in lower case."""
    queries, tag = problem.queries, run_tag(problem)
    return [
        f"{tag}-{keyed_hash(problem, number, mode, float(fraction))}"
        for number, (mode, fraction) in zip(queries.numbers[queries.episodes].tolist(), queries.kinds, strict=True)
    ]


def run_tag(problem: Problem) -> str:
    """What all ids of a run begin with. It starts with a letter, so that no spreadsheet takes an id for a number."""
    return problem.tag or f"q{keyed_hash(problem, 'tag')[:_TAG_LETTERS]}"


def folder_name(problem: Problem) -> str:
    """The name of the folder for the problem's materials. It differs between the problems of a run."""
    if problem.fold is not None and problem.name is None:
        return f"fold-{problem.fold}"
    return f"problem-{keyed_hash(problem, 'folder', int(problem.queries.numbers.min()))}"


def keyed_hash(problem: Problem, *content: object) -> str:
    """Letters and digits that look random to anyone who lacks the run's dataset."""
    digest = hmac.digest(problem.key.encode(), json.dumps(content).encode(), "sha256")
    return base64.b32encode(digest[:_ID_LETTERS]).decode()[:_ID_LETTERS].lower()


def candidate_names(problem: Problem) -> list[str]:
    """A name for each column. Candidates with the same label are told apart by their goals, as in `door [1, 2]`."""
    candidates = problem.setup.candidates
    labels = [candidates.label(goal) for goal in candidates.goals]
    counts = Counter(labels)
    return [
        label if counts[label] == 1 else f"{label} {goal_json(goal)}"
        for label, goal in zip(labels, candidates.goals, strict=True)
    ]


def questions_of(problem: Problem, reads: Reads = EVERYTHING) -> Iterator[tuple[int, Json]]:
    """Yields each row of the problem's queries with its question, in the order of their ids."""
    ids, queries, form = question_ids(problem), problem.queries, QuestionForm(problem, reads)
    first_steps = queries.prefixes(queries.episodes, np.zeros(len(queries), int))
    for row in sorted(range(len(ids)), key=ids.__getitem__):
        view = queries.view(row)
        start = first_steps[row] if view.times is not None and view.steps[0] else view
        content = form.candidates(queries.is_candidate[row]) | form.view(view, start)
        yield row, {"id": ids[row], "problem": form.folder, **content}


class QuestionForm:
    """Gives a problem's candidates and views as strict JSON. The views hold only what `reads` lists."""

    def __init__(self, problem: Problem, reads: Reads) -> None:
        setup, names = problem.setup, candidate_names(problem)
        self.folder, self._domain, self._reads = folder_name(problem), setup.facts.domain, reads
        self.columns = sorted(range(len(names)), key=names.__getitem__)
        """The columns in the order in which questions list them. The run's own order is that of its episodes."""
        self._names = [names[column] for column in self.columns]

        size = _position_size(setup)
        positions = _goal_positions(setup, size)
        self._goal_positions = None if positions is None else json_numbers(positions[self.columns])
        self._has_positions = positions is not None or 0 < size <= _MOST_COORDINATES
        only_positions = self._domain.state_is_position or set(setup.facts.shapes) == {"achieved_goal"}
        self._has_states = size > 0 and not (self._has_positions and only_positions)

    def candidates(self, allowed: np.ndarray | None = None) -> Json:
        """The names and the positions of the columns that `allowed` marks, or of all."""
        is_kept = [True] * len(self.columns) if allowed is None else allowed[self.columns].tolist()
        lists = {"candidates": self._names, "goal_positions": self._goal_positions}
        return {key: list(compress(values, is_kept)) for key, values in lists.items() if values is not None}

    def view(self, view: Observation, start: Observation) -> Json:
        """`start` has the episode's first step. Times count from it, since a clock tells the order of recording."""
        view = limited_view(view, self._reads)
        content: Json = {"steps": view.steps.tolist()}
        if view.states is not None and self._has_positions:
            content["positions"] = json_numbers(self._domain.position(view.states))
        if view.states is not None and self._has_states:
            parts = {key: json_numbers(part) for key, part in state_parts(view.states).items()}
            content["states"] = parts.get("", parts)
        if view.actions is not None:
            content["actions"] = list(view.action_names or json_numbers(view.actions))
        if view.times is not None and start.times is not None:
            content["times"] = json_numbers(view.times - start.times[0])
        return content


def require_small_states(setup: ProblemSetup, reads: Reads) -> None:
    size = sum(int(np.prod(shape)) for shape in setup.facts.shapes.values())
    if "states" in setup.observe.channels and "states" in reads and size > MAX_NUMBERS_IN_A_STEP:
        raise ConfigError(
            f"A state has {size:,} numbers, and a question takes {MAX_NUMBERS_IN_A_STEP:,} a step. Show the actions "
            "alone with observe.channels=[actions], or make the states smaller with env.wrappers."
        )


def json_numbers(values: np.ndarray) -> list:
    """The exact values as nested lists. JSON has no infinity and no NaN, so those become None."""
    is_finite = np.isfinite(values)
    return list((values if is_finite.all() else np.ma.array(values, mask=~is_finite)).tolist())


def _position_size(setup: ProblemSetup) -> int:
    """The number of coordinates that the domain gives a state. It is 0 for episodes of actions alone."""
    domain = setup.facts.domain
    states = blank_states(without_keys(setup.facts.observation_space, domain.hidden_keys()))
    return domain.position(states).shape[1] if any(part.size for part in state_parts(states).values()) else 0


def _goal_positions(setup: ProblemSetup, size: int) -> np.ndarray | None:
    """(candidates, coordinates), if the goals lie in the same space as the positions."""
    goals = setup.candidates.goals
    if any(goal is None or isinstance(goal, str) for goal in goals):
        return None
    positions = [setup.facts.domain.goal_position(goal) for goal in goals]
    return np.array(positions) if all(position.shape == (size,) for position in positions) else None
