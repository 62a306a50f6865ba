"""Writes a problem's folder: what any recognizer is told of the problem, and the episodes that it may learn from."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from gr_runner.config.observing import OBSERVER_ERRORS
from gr_runner.data.readers.planning_problems.files import DOMAIN, TEMPLATE
from gr_runner.errors import ConfigError
from gr_runner.evaluation.outside.questions import QuestionForm, candidate_names
from gr_runner.evaluation.problem import Problem
from gr_runner.planning.pddl.definitions import canonical_domain
from gr_runner.recognition.duplicates.copies import fold_groups
from gr_runner.recognition.reads import EVERYTHING, LABELLED, Reads
from gr_runner.recognition.scenario_starts import starts_tell_goals
from gr_runner.types import Json

DESCRIPTION = "problem.json"
TRAINING = "training.jsonl"


def write_materials(problem: Problem, folder: Path, reads: Reads = EVERYTHING) -> None:
    """Makes the folder. Its episodes to learn from may hold the answers of other folds and problems."""
    facts, labelled = problem.setup.facts, problem.setup.labelled if LABELLED in reads else None
    form, domain = QuestionForm(problem, reads), facts.domain.without_goals()
    if labelled and starts_tell_goals(facts.domain, facts.goals, problem.setup.training):
        raise ConfigError(
            "The episodes to learn from tell the goal by their start alone, since env.scenarios gives the goals starts "
            "of their own. Record the episodes with env.starts=random, or leave out data.folds and data.train."
        )
    folder.mkdir(parents=True, exist_ok=True)
    write_lines(folder / DESCRIPTION, [_description(problem, form)])
    if texts := domain.pddl_texts():
        (folder / DOMAIN).write_bytes(canonical_domain(texts[0]).encode())
        (folder / TEMPLATE).write_bytes(texts[1].encode())
    if labelled:
        candidates = problem.setup.candidates
        names = dict(zip(candidates.goals, candidate_names(problem), strict=True))
        groups = fold_groups(labelled.subjects, labelled.copies).tolist()
        episodes = (
            {"goal": names.get(goal) or candidates.label(goal), "group": group, **form.view(view, view)}
            for (view, goal), group in zip(labelled.examples, groups, strict=True)
        )
        write_lines(folder / TRAINING, episodes)


def write_lines(path: Path, objects: Iterable[Json]) -> None:
    """Writes one object a line. The file is plain ASCII, so any language reads it alike."""
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.writelines(json.dumps(content, allow_nan=False, separators=(",", ":")) + "\n" for content in objects)


def _description(problem: Problem, form: QuestionForm) -> Json:
    """The environment's other settings are left out, since they may hold secrets and the names of files."""
    setup, count = problem.setup, len(form.columns)
    prior = np.full(count, 1 / count) if setup.candidates.prior is None else setup.candidates.prior[form.columns]
    description = {
        "env": setup.facts.domain.id or setup.facts.domain.name,
        **form.candidates(),
        "prior": prior.tolist(),
        "noise": setup.assumed_noise,
        "observer": {key: getattr(setup.assumed_observe, key) for key in (*OBSERVER_ERRORS, "step_numbers")},
    }
    if setup.observe.known_start:
        description["known_start"] = True
    if space := setup.facts.domain.without_goals().free_space():
        rows = ["".join(row) for row in np.where(space.grid.free, ".", "#").tolist()]
        description["map"] = {"origin": list(space.origin), "cell_size": space.side, "rows": rows}
    return description
