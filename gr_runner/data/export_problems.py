"""Writes each view of a dataset as a problem file, in the format that the field's own tools read."""

import io
import tarfile
from collections.abc import Sequence
from pathlib import Path

from gr_runner.config.views import metric_suffix, mode_name
from gr_runner.data.dataset import Dataset, Query
from gr_runner.data.readers.planning_problems import files
from gr_runner.data.tables import candidates_of
from gr_runner.errors import UserError
from gr_runner.planning.pddl.definitions import canonical_domain, canonical_template
from gr_runner.tools.files import json_digest, slug
from gr_runner.types import Goal, TaskTexts, canonical


def problem_folders(dataset: Dataset) -> list[str]:
    """The folders that `write_problems` fills: one for each mode."""
    return list(dict.fromkeys(slug(mode_name(mode)) for mode, _ in dataset.observer.settings.view_kinds))


def write_problems(dataset: Dataset, out: Path, candidates: Sequence[Goal] | None = None) -> None:
    """Writes MODE/PERCENT/ID.tar.bz2, or steps/N/ID.tar.bz2 for a view of `observe.steps`.

    `candidates` are for episodes without their own, and default to all goals.
    Episodes are in the order of their goals, so the ids are hashes, and the files are written in the ids' order.
    """
    environment = dataset.manifest["environment"] or {}
    shared_task = TaskTexts(environment.get("domain_text", ""), environment.get("problem_text", ""))
    if not (dataset.tasks or shared_task.domain):
        raise UserError("--format pddl is for runs on env=pddl or on problem files. Use csv or npz for this one.")
    if "actions" not in dataset.observer.settings.channels:
        raise UserError(
            "Problem files hold actions, and this run observed none. Run with 'observe.channels=[actions]'."
        )
    queries = {json_digest([dataset.digest, each.episode, *each.kind]): each for each in dataset.queries()}
    for name, query in sorted(queries.items()):
        row = dataset.episodes[query.episode]
        task = dataset.tasks[row["task"]] if dataset.tasks else shared_task
        size = metric_suffix(query.kind).rpartition("/")[2]
        path = out / slug(query.mode) / size / f"{name}{files.SUFFIX}"
        _write_archive(path, task, candidates_of(row) or candidates or dataset.goals, query)


def _write_archive(path: Path, task: TaskTexts, candidates: Sequence[Goal], query: Query) -> None:
    texts = {
        files.DOMAIN: canonical_domain(task.domain),
        files.TEMPLATE: canonical_template(task.problem),
        files.CANDIDATES: "".join(f"{goal}\n" for goal in canonical(candidates)),
        files.GOAL: f"{query.goal}\n",
        files.OBSERVATIONS: "".join(f"{action}\n" for action in query.observation.action_names or ()),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:bz2") as archive:
        for name, text in texts.items():
            member, content = tarfile.TarInfo(name), text.encode()  # It has no date or owner, so the bytes repeat.
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
