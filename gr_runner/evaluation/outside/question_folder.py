"""Writes the folder that `gr-runner questions` makes.

Files are made in the order of the ids, so that their times and their order on the disk tell nothing.
"""

import heapq
import json
import shutil
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import jinja2
import numpy as np

from gr_runner.errors import ConfigError
from gr_runner.evaluation.outside.materials import DESCRIPTION, write_lines, write_materials
from gr_runner.evaluation.outside.questions import folder_name, keyed_hash, question_ids, questions_of
from gr_runner.evaluation.problem import Problem
from gr_runner.plotting.fonts import missing_font_warning
from gr_runner.plotting.question import require_drawable, write_clip, write_picture
from gr_runner.tools import console
from gr_runner.tools.ownership import WrittenFiles
from gr_runner.types import Json

QUESTIONS, SHEET, README = "questions.jsonl", "answers.csv", "README.md"
MAX_PARTICIPANTS = 1000
MAX_FILES = {"pictures": 5000, "clips": 1000}
"""Drawing this many takes several minutes."""
_DRAWERS = {"pictures": (write_picture, ".png"), "clips": (write_clip, ".webm")}


@dataclass(frozen=True)
class FolderOptions:
    """The flags of `gr-runner questions`."""

    fold: int | None = None
    participants: int | None = None
    pictures: bool = False
    clips: bool = False

    @property
    def media(self) -> list[str]:
        return ["pictures"] * self.pictures + ["clips"] * self.clips


def write_questions(problems: Sequence[Problem], folder: Path, options: FolderOptions, command: str) -> int:
    """Replaces what an earlier call wrote, and returns the number of questions. `command` scores their answers."""
    problems = sorted(problems if options.fold is None else _only_fold(problems, options.fold), key=folder_name)
    ids = sorted(each for problem in problems for each in question_ids(problem))
    ids_of = {} if options.participants is None else assign_views(problems, options.participants)
    sets = {Path("participants", person): own for person, own in ids_of.items()}
    shown = sets or {Path(): ids}  # The ids to draw, by the subfolder that gets their pictures and clips.
    if options.media:
        _check_media(problems, shown, options.media)
    files = WrittenFiles(folder, "questions")
    files.require_replaceable([README, QUESTIONS, *((place / SHEET).as_posix() for place in sets)])
    with files.replacing(outdated=files.listed) as scratch:
        for problem in problems:
            write_materials(problem, scratch / folder_name(problem))
        write_lines(scratch / QUESTIONS, _in_order_of_ids(problems))
        for place, own in sets.items():
            _write_participant(scratch / place, own, scratch / QUESTIONS, ids)
        _draw(problems, scratch, shown, options.media)
        (scratch / README).write_bytes(_readme(problems, scratch, options, command).encode())
    if _may_hold_answers(problems):
        console.warn("One problem's episodes to learn from may hold another's answers. Keep the problems apart.")
    elif len(problems) > 1 and problems[0].fold is not None:
        console.warn("Each fold's episodes to learn from hold the other folds' answers. --fold N writes one alone.")
    return len(ids)


def _may_hold_answers(problems: Sequence[Problem]) -> bool:
    """Whether one named problem, or one of a benchmark, may learn from the episodes that another asks about."""
    return len(problems) > 1 and any(each.name is not None or (each.tag and each.setup.labelled) for each in problems)


def _only_fold(problems: Sequence[Problem], fold: int) -> list[Problem]:
    if problems[0].fold is None:
        raise ConfigError(f"--fold={fold} needs folds, and this run has none. Add data.folds=5, or leave it out.")
    if not (chosen := [problem for problem in problems if problem.fold == fold]):
        raise ConfigError(f"--fold={fold} does not exist. Give a fold from 0 to {problems[-1].fold}.")
    return chosen


def _check_media(problems: Sequence[Problem], shown: dict[Path, list[str]], media: Sequence[str]) -> None:
    count = sum(map(len, shown.values()))
    for kind in media:
        if count > MAX_FILES[kind]:
            raise ConfigError(
                f"--{kind} would write {count:,} files, and the limit is {MAX_FILES[kind]:,}. Ask fewer questions, as "
                "with 'observe.modes=[prefix]' 'observe.fractions=[0.5]', or write them for fewer --participants."
            )
    names: set[str] = set()
    for question in _in_order_of_ids(problems):
        require_drawable(question)
        names.update(question["candidates"], () if "positions" in question else map(str, question["actions"]))
    if warning := missing_font_warning(sorted(names)):
        console.warn(warning)


def _in_order_of_ids(problems: Sequence[Problem]) -> Iterator[Json]:
    return (question for _, question in heapq.merge(*map(questions_of, problems), key=lambda pair: pair[1]["id"]))


def assign_views(problems: Sequence[Problem], participants: int) -> dict[str, list[str]]:
    """For each participant, the sorted ids of one view of each episode.

    The episodes and the kinds of view are shuffled, and the kinds then rotate as in a Latin square. So the kinds are as
    even as can be, both among one participant's questions and among the questions about one episode.
    """
    if not 1 <= participants <= MAX_PARTICIPANTS:
        raise ConfigError(f"--participants={participants}: give a number from 1 to {MAX_PARTICIPANTS:,}.")
    # Every episode has the same kinds of view in the same order, so the ids form a table of (episodes, kinds).
    table = np.vstack([np.reshape(question_ids(each), (len(each.queries.observed), -1)) for each in problems])
    episodes, kinds = (
        np.argsort([keyed_hash(problems[0], "participants", axis, index) for index in range(count)])
        for axis, count in enumerate(table.shape)
    )
    ranks, digits = np.arange(len(episodes)), len(str(participants))
    return {
        f"p{person + 1:0{digits}}": sorted(table[episodes, kinds[(ranks + person) % len(kinds)]].tolist())
        for person in range(participants)
    }


def _write_participant(folder: Path, own: list[str], questions: Path, ids: list[str]) -> None:
    """Writes the participant's questions and an empty sheet. `ids` has the id of each line in `questions`."""
    folder.mkdir(parents=True)
    wanted = set(own)
    with questions.open("rb") as lines, (folder / QUESTIONS).open("wb") as file:
        file.writelines(line for line, its_id in zip(lines, ids, strict=True) if its_id in wanted)
    (folder / SHEET).write_bytes("".join(["id,goal,person\n", *(f"{each},,{folder.name}\n" for each in own)]).encode())


def _draw(problems: Sequence[Problem], folder: Path, shown: dict[Path, list[str]], media: Sequence[str]) -> None:
    """Draws each question once, and copies it to every other subfolder in `shown` that lists its id."""
    domains = {folder_name(problem): problem.setup.facts.domain.without_goals() for problem in problems}
    places = defaultdict(list)
    for place, ids in shown.items():
        for each in ids:
            places[each].append(folder / place)
    for kind in media:
        draw, suffix = _DRAWERS[kind]
        for place in shown:
            (folder / place / kind).mkdir()
        for question in _in_order_of_ids(problems):
            if paths := [place / kind / (question["id"] + suffix) for place in places[question["id"]]]:
                draw(domains[question["problem"]], question, paths[0])
                for path in paths[1:]:
                    shutil.copyfile(paths[0], path)


def _readme(problems: Sequence[Problem], folder: Path, options: FolderOptions, command: str) -> str:
    """Describes only the keys and files that `folder` has. One question and one problem stand for each run."""
    examples = {problem.key: problem for problem in problems}.values()
    materials, setups = [folder / folder_name(each) for each in examples], [each.setup for each in examples]
    text = resources.files(__package__).joinpath("readme.md.jinja").read_text(encoding="utf-8")
    template = jinja2.Template(text, trim_blocks=True, keep_trailing_newline=True)
    return template.render(
        question=ChainMap(*(next(questions_of(each))[1] for each in examples)),
        description={key for each in materials for key in json.loads((each / DESCRIPTION).read_bytes())},
        files={path.name for each in materials for path in each.iterdir()},
        has_step_numbers=all(setup.observe.step_numbers and not setup.observe.is_given for setup in setups),
        has_folds=problems[0].fold is not None,
        may_hold_answers=_may_hold_answers(problems),
        has_prior=any(setup.candidates.prior is not None for setup in setups),
        kinds=max(len(set(each.queries.kinds)) for each in examples),
        options=options,
        command=command,
    )
