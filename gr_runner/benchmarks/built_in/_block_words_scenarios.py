"""Reads a scenario of `block_words` from the authors' files, and writes it as problem files with judgements."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gr_runner.benchmarks.record import Folders, setting
from gr_runner.config.composing.composer import Composer
from gr_runner.data.readers.planning_problems import files
from gr_runner.errors import ConfigError, UserError
from gr_runner.evaluation.outside.questions import question_ids
from gr_runner.experiments.resolving import resolve
from gr_runner.experiments.runs.plan import make_plan
from gr_runner.planning.pddl.definitions import canonical_domain, canonical_template, definition, entries, sections
from gr_runner.planning.pddl.grounding import ground
from gr_runner.planning.pddl.syntax import canonical_action, canonical_goal, parse
from gr_runner.planning.pddl.task import Task

ACTIONS_PER_JUDGEMENT = 2
# A view cannot be empty, so the judgement before any action is given a view of this action, which frees the hand.
_START = parse("(:action start :parameters () :precondition (waiting) :effect (and (not (waiting)) (handempty)))")
_SUM_TOLERANCE = 0.02  # The authors' judgements sum to as little as 0.994.


class Scenario(NamedTuple):
    """The actions begin with (start). Judgement k follows (start) and k × ACTIONS_PER_JUDGEMENT further actions."""

    domain: str
    template: str
    candidates: tuple[str, ...]
    goal: str
    actions: tuple[str, ...]
    judgements: tuple[tuple[float, ...], ...]  # Each has a probability for each candidate.


def read_scenario(name: str, domain_file: Path, problem_file: Path, script: Path, judgements: Path) -> Scenario:
    with _reading(domain_file) as text:
        parts = [[*part, ["waiting"]] if part[0] == ":predicates" else part for part in sections(text, "domain")]
        domain = canonical_domain(definition([*parts, *_START]))
    with _reading(problem_file) as text:
        parts = sections(text, "problem")
        initial = [":init", *(["waiting"] if fact == ["handempty"] else fact for fact in entries(parts, ":init"))]
        template = canonical_template(definition([initial if part[0] == ":init" else part for part in parts]))
    with _reading(problem_file, f" with {domain_file}"):
        task = ground(domain, template)
    with _reading(script, f", scenario {name}") as text:
        actions = ("(start)", *map(canonical_action, _listed(text, "action_dict", name)))
        candidates = tuple(map(_tower, _listed(text, "goal_space_dict", name)))
        goal = _goal_reached(task, actions, candidates)
    with _reading(judgements) as text:
        shape = len(actions[::ACTIONS_PER_JUDGEMENT]), len(candidates)
        return Scenario(domain, template, candidates, goal, actions, _probabilities(text, shape))


@contextmanager
def _reading(path: Path, detail: str = "") -> Iterator[str]:
    """Gives the file's text, and names the file in any error."""
    try:
        yield path.read_text("utf-8-sig", "replace")
    except ConfigError:  # The extra for PDDL is not installed, which is no fault of the file.
        raise
    except (OSError, ValueError, UserError) as error:
        cause = error.strerror if isinstance(error, OSError) else str(error).rstrip(".")
        raise UserError(f"{path}{detail}: {cause}. Restore the file, or leave out --source to fetch it.") from None


def _listed(script: str, dictionary: str, name: str) -> list[str]:
    """The strings that the Julia script assigns to a scenario. The script is only read as text."""
    assignment = rf'^\s*{dictionary}\["{name.replace("_", "-")}"\]\s*=\s*\[((?:\s*"[^"\n]+"\s*,?)+)\s*\]'
    lists = re.findall(assignment, re.sub(r"(?s:#=.*?=#)|#.*", "", script), re.MULTILINE)
    if len(lists) != 1:
        raise UserError(f"{dictionary} needs one list of quoted texts for this scenario, and has {len(lists)}")
    return re.findall(r'"([^"]+)"', lists[0])


def _tower(word: str) -> str:
    stacked = [f"(on {upper} {lower})" for upper, lower in pairwise(word)]
    return canonical_goal(" ".join([f"(clear {word[0]})", *stacked, f"(ontable {word[-1]})"]))


def _goal_reached(task: Task, actions: tuple[str, ...], candidates: tuple[str, ...]) -> str:
    """The word that stands at the end. The problems state their goals too, but that of 4_1 is mistyped."""
    state = task.initial
    for name, action in zip(actions, task.action_numbers(actions).tolist(), strict=True):
        if (operator := task.operator_for(state, action)) is None:
            raise UserError(f"the action {name} cannot be taken in its turn")
        state = task.state_after(state, [operator])
    goals = {goal: facts for goal in candidates if (facts := task.goal_facts(goal)) is not None}
    if len(goals) < max(len(candidates), 2):
        raise UserError("the words must be two or more different towers of the problem's blocks")
    built = [goal for goal, facts in goals.items() if state[facts].all()]
    if len(built) != 1:
        raise UserError(f"the actions should build one of the words, and they build {len(built)}")
    return built[0]


def _probabilities(text: str, shape: tuple[int, int]) -> tuple[tuple[float, ...], ...]:
    numbers = np.array([float(word) for word in text.split()])
    if len(numbers) != shape[0] * shape[1]:
        raise UserError(f"{shape[0]} judgements of {shape[1]} words are needed, and it has {len(numbers)} numbers")
    rows = numbers.reshape(shape)
    if not ((rows >= 0).all() and (abs(rows.sum(axis=1) - 1) < _SUM_TOLERANCE).all()):
        raise UserError(f"each {shape[1]} numbers in a row should be probabilities that sum to 1")
    return tuple(map(tuple, (rows / rows.sum(axis=1, keepdims=True)).tolist()))


def write_job(scenario: Scenario, folders: Folders) -> list[str]:
    """Writes a problem for each judgement, and the table of judgements. Returns the overrides that score them."""
    problems, table, judged = folders.converted / "problems", folders.converted / "judgements.csv", {}
    for number, judgement in enumerate(scenario.judgements):
        seen = number * ACTIONS_PER_JUDGEMENT
        folder = problems / f"after-{seen:02}"
        folder.mkdir(parents=True)
        texts = {
            files.DOMAIN: scenario.domain,
            files.TEMPLATE: scenario.template,
            files.CANDIDATES: "\n".join(scenario.candidates),
            files.GOAL: scenario.goal,
            files.OBSERVATIONS: "\n".join(scenario.actions[: 1 + seen]),
        }
        for name, text in texts.items():
            (folder / name).write_text(text, "utf-8")
        judged[folder.name] = judgement

    # A judgement names its question by an id, which only the plan of a job on these problems can give.
    overrides, composer = [setting("data.path", problems), "seed=0"], Composer.of(None)
    job = [*overrides, "recognizer=cost_difference", setting("output_root", folders.output_root)]
    (problem,) = make_plan(resolve(composer, composer.compose_typed(job))).problems
    with table.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "goal", "score"])
        for question, episode in zip(question_ids(problem), problem.queries.episodes, strict=True):
            scores = judged[str(problem.queries.observed[episode].name)]
            writer.writerows((question, *pair) for pair in zip(scenario.candidates, scores, strict=True))
    return [*overrides, setting("data.judgements", table)]
