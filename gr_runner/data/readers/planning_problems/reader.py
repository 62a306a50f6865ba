"""The reader for problem files: one archive or folder, a tree of them, or a glob."""

import os
from collections.abc import Iterable
from pathlib import Path

from gr_runner.data.dataset import Dataset
from gr_runner.data.episode_schema import EpisodeSchema
from gr_runner.data.readers.base import NO_NOISE, Defaults, Reader, Source
from gr_runner.data.readers.goals import listed
from gr_runner.data.readers.planning_problems import files
from gr_runner.data.readers.planning_problems.files import ProblemFiles
from gr_runner.data.readers.tables.paths import files_below, glob_matches, is_glob, table_files
from gr_runner.errors import ConfigError, UserError, blaming
from gr_runner.planning.pddl.grounding import ground
from gr_runner.tools.console import counted
from gr_runner.tools.files import file_digest, json_digest
from gr_runner.types import Json, TaskTexts, Trajectory


class ProblemReader(Reader):
    def matches(self, path: Path) -> bool:
        """A folder of tracks may hold some other archive, and is not claimed for that."""
        found = problem_paths(path).values()
        if any(map(files.holds_problem, found)):
            return True
        return bool(found) and all(name.endswith(files.SUFFIX) for name in table_files(path))

    def digest(self, path: Path) -> str:
        def digests(problem: Path) -> list[str | None]:
            parts = [problem / name for name in files.FILE_NAMES] if problem.is_dir() else [problem]
            return [file_digest(part) if part.is_file() else None for part in parts]

        return json_digest({name: digests(problem) for name, problem in problem_paths(path).items()})

    def defaults(self, config: Json) -> Defaults:
        defaults = Defaults.of_unknown_actor(config, has_actions=True, has_states=False)
        defaults.values["observe"] |= {"modes": ["given"], "fractions": [1.0]}
        return defaults

    def read(self, source: Source) -> Dataset:
        if source.key != "path":
            raise ConfigError("problem files cannot be learnt from. Give them as data.path, to score them.")
        if not source.domain.is_placeholder:
            raise ConfigError(f"problem files hold their own tasks. Leave out env={source.domain.name}.")
        paths = problem_paths(source.path)
        problems = {name: files.read_problem(path) for name, path in paths.items()}
        _check_tasks((paths[name], problem) for name, problem in problems.items())
        if not any(problem.observations and problem.goal in problem.candidates for problem in problems.values()):
            raise UserError(
                f"{source.path} has nothing to score. A problem needs an action in {files.OBSERVATIONS}, and its "
                f"{files.GOAL} must be among the goals in {files.CANDIDATES}."
            )
        episodes = [_episode(name, problem) for name, problem in problems.items() if problem.observations]
        manifest: Json = {"noise": NO_NOISE, "revealing_keys": [], "import_notes": _notes(problems)}
        return source.store(episodes, EpisodeSchema(source.domain, None), lambda: manifest, mode="given")


def problem_paths(path: Path) -> dict[str, Path]:
    """Each problem's archive or folder, by its path below `path`. A path that is itself a problem goes by its name."""
    root, starts = glob_matches(path) if is_glob(path) else (path, [path])
    found = set()
    for start in starts:
        for file in files_below(start) if os.path.isdir(start) else filter(os.path.isfile, [start]):
            if file.name.endswith(files.SUFFIX):
                found.add(file)
            elif file.name == files.CANDIDATES:
                found.add(file.parent)
    named = {each.relative_to(root).as_posix() if root in each.parents else each.name: each for each in found}
    return dict(sorted(named.items()))


def _check_tasks(problems: Iterable[tuple[Path, ProblemFiles]]) -> None:
    """Refuses PDDL that is invalid, unsupported or too large, and goals that are misspelt."""
    checked = set()
    for path, problem in problems:
        goals = (*problem.candidates, problem.goal)
        if (key := (problem.domain, problem.template, goals)) not in checked:
            checked.add(key)
            with blaming(path):
                task = ground(problem.domain, problem.template)
                for goal in goals:
                    task.goal_facts(goal)


def _episode(name: str, problem: ProblemFiles) -> Trajectory:
    return Trajectory(
        None,
        actions=problem.observations,
        goal=problem.goal,
        name=name,
        candidates=problem.candidates,
        task=TaskTexts(problem.domain, problem.template),
    )


def _notes(problems: dict[str, ProblemFiles]) -> list[str]:
    def has_impossible_action(problem: ProblemFiles) -> bool:
        return -1 in ground(problem.domain, problem.template).action_numbers(problem.observations)

    oddities = {
        f"{files.OBSERVATIONS} is empty, so the problem is left out": lambda problem: not problem.observations,
        f"the goal in {files.GOAL} is not in {files.CANDIDATES}, so no answer counts toward the accuracy": (
            lambda problem: problem.goal not in problem.candidates
        ),
        "an observed action can never happen in the task, so planning recognizers ignore it": has_impossible_action,
    }
    return [
        f"In {counted(len(names), 'problem')}, {oddity}: {listed(names)}."
        for oddity, applies in oddities.items()
        if (names := [name for name, problem in problems.items() if applies(problem)])
    ]
