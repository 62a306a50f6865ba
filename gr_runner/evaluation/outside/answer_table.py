"""Reads a table of answers, as people save it, and matches its rows to a run's questions.

`recognizer=answers` and `data.judgements` both call `match_answers(read_answer_table(path), problems)`.
"""

import json
import re
from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from gr_runner.data.readers.goals import listed
from gr_runner.data.readers.tables.layout import NoRowsError, find_layout
from gr_runner.data.readers.tables.numbers import read_numbers
from gr_runner.data.readers.tables.table import MISSING, FileInfo, Record, clean_names, matches, path_of
from gr_runner.errors import UserError, did_you_mean
from gr_runner.evaluation.outside.goal_names import GoalFinder
from gr_runner.evaluation.outside.questions import question_ids, run_tag
from gr_runner.evaluation.problem import Problem
from gr_runner.evaluation.scored_queries import ScoredQueries
from gr_runner.tools.files import reading

_HEADINGS = {
    "id": ("id", "questionid", "question"),
    "goal": ("goal", "answer", "prediction", "predicted", "guess", "candidate"),
    "score": ("score", "scores", "probability", "prob", "rating", "percent", "percentage"),
    "person": ("person", "participant", "participantid", "subject", "rater"),
}
"""For each column, the best heading first."""
_FORM = "A table of answers has the columns id and goal, and may have score and person."
_JSON_START = re.compile(r"\s*(\[\s*)?\{")
_MINUS_INFINITY = r"(?i)^[-−]inf(inity)?$"
_MOST_EXAMPLES = 3
_NO_GOAL = -1


class Responses(NamedTuple):
    """The answers to one problem. There is one response for each question and person that the table has a row for.

    Attributes:
        rows, people: Each response's row among the problem's queries, and its person, which is "" if none is named.
        scores: (responses, candidates). A candidate without a score has minus infinity, so an empty response has
            nothing else. In a table without scores, each goal that was named has 0.
    """

    rows: np.ndarray
    people: np.ndarray
    scores: np.ndarray

    @property
    def is_empty(self) -> np.ndarray:
        return np.asarray(np.isneginf(self.scores).all(axis=1))

    @property
    def shares(self) -> np.ndarray:
        """Each response split evenly among its best-scored goals. An empty one has 0 for all."""
        return ScoredQueries(self.scores, np.zeros(len(self.rows), int), self.is_empty).shares


def read_answer_table(path: Path, may_be_empty: bool = False) -> pd.DataFrame:
    """The text of `id`, `goal`, `person` and any `score`, in the form that `data.readers.tables.table` describes."""
    with reading(path, "Give one file with all the answers."):
        content = path.read_bytes()
    text = content.decode(json.detect_encoding(content), "replace")
    table = _json_table(path, text) if _JSON_START.match(text) else _table(path)
    if "score" in table and table["score"].isin(("", "NA")).all():  # NaN is a failed calculation, and is refused.
        del table["score"]
    if (table["goal"] == "").all() and not may_be_empty:
        raise _nothing_answered(path)
    return table.assign(id=table["id"].str.lower(), person=clean_names(table["person"]) if "person" in table else "")


def anonymous(table: pd.DataFrame) -> pd.DataFrame:
    """All that a run keeps of a table of answers: no further column, and numbers in place of people's names."""
    people = np.where(table["person"] != "", (pd.factorize(table["person"])[0] + 1).astype(str), "")
    kept = table[["id", "goal"]].assign(person=people)
    if "score" in table:
        has_score = ~table["score"].isin(MISSING).to_numpy()
        kept["score"] = np.where(has_score, _read_scores(table, has_score), np.nan)
    return kept


def _table(path: Path) -> pd.DataFrame:
    try:
        layout, indices = find_layout(path, list(_HEADINGS.values()), has_numbers=False), {}
        for role, headings in _HEADINGS.items():
            found = next(filter(None, map(layout.find, headings)), [])
            if len(found) > 1:
                raise UserError(f"{path} has {len(found)} columns for {role}: {layout.headings}. Keep one of them.")
            if found:
                indices[role] = found[0]
            elif role in ("id", "goal"):
                present = f"Its columns: {layout.headings}." if layout.header else "Add a header."
                raise UserError(f"{path} has no column {role!r}. {_FORM} {present}")
        return layout.read(indices, notes=[])
    except NoRowsError:
        raise _nothing_answered(path) from None


def _json_table(path: Path, text: str) -> pd.DataFrame:
    """Reads the lines that a program prints for `recognizer=command`."""
    # Numbers stay text, as in any table. Objects stay pairs, so that a goal which is given twice is noticed.
    decoder, rows = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=tuple), []
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        try:
            answer = dict(decoder.decode(line))
            rows += [(str(answer["id"]), goal, str(score), number) for goal, score in answer["scores"] or [("", "")]]
        except (ValueError, TypeError, KeyError, RecursionError):
            form = '{"id": "...", "scores": {"GOAL": number, ...}}'
            raise UserError(f"{path}, line {number} is no answer. Write each on one line, as {form}.") from None
    table = pd.DataFrame(rows, columns=["id", "goal", "score", "line"])
    return table.assign(file_info=FileInfo(path, f"{path}, line", None, {}))


def match_answers(table: pd.DataFrame, problems: Sequence[Problem], may_be_empty: bool = False) -> list[Responses]:
    """The responses to each problem. Raises UserError for rows that do not fit the questions, or each other."""
    problem_numbers, rows = _find_questions(table, problems)
    by_problem = table.groupby(problem_numbers).indices
    parts = [by_problem.get(number, np.empty(0, int)) for number in range(len(problems))]
    columns = _find_goals(table, problems, parts, rows)
    responses = table.groupby(["id", "person"], sort=False).ngroup().to_numpy()
    _refuse_repeats(table, responses, columns)
    is_named = columns != _NO_GOAL
    scores = _read_scores(table, is_named)
    if not ((scores > -np.inf).any() or may_be_empty):
        raise _nothing_answered(path_of(table))

    matched, people = [], table["person"].to_numpy(object)
    for problem, part in zip(problems, parts, strict=True):
        _, firsts, response_of = np.unique(responses[part], return_index=True, return_inverse=True)
        matrix, named = np.full((len(firsts), len(problem.setup.candidates.goals)), -np.inf), part[is_named[part]]
        matrix[response_of[is_named[part]], columns[named]] = scores[named]
        matched.append(Responses(rows[part[firsts]], people[part[firsts]], matrix))
    return matched


def _find_questions(table: pd.DataFrame, problems: Sequence[Problem]) -> tuple[np.ndarray, np.ndarray]:
    """For each row of the table, the number of its problem, and its row among that problem's queries."""
    known, tag = pd.Index([each for problem in problems for each in question_ids(problem)]), run_tag(problems[0])
    places = known.get_indexer(pd.Index(table["id"]))
    if problems[0].tag:
        fix = "Copy it again from the questions, and score with the data and the keys that they were written with."
        refuse_rows(table, places < 0, "id", f"is no question of this benchmark. {fix}")
    elif (places < 0).any():
        has_form = matches(table["id"], rf"^q\w{{{len(tag) - 1}}}-\w{{{len(known[0]) - len(tag) - 1}}}$")
        fix = "Score the run that the questions were written from, with the same observe keys and seed."
        is_foreign = has_form & ~table["id"].str.startswith(tag).to_numpy()
        refuse_rows(table, is_foreign, "id", f"is a question of another run: this run's ids begin with {tag}. {fix}")
        refuse_rows(table, places < 0, "id", "is no question of this run. Copy it again from the questions.")
    stops = np.cumsum([len(problem.queries) for problem in problems])
    problem_numbers = np.searchsorted(stops, places, side="right")
    return problem_numbers, places - np.append(0, stops)[problem_numbers]


def _find_goals(
    table: pd.DataFrame, problems: Sequence[Problem], parts: Sequence[np.ndarray], rows: np.ndarray
) -> np.ndarray:
    """The column of each row's goal among the candidates of its problem. `parts` has the rows of each problem."""
    texts, columns = table["goal"].to_numpy(object), np.full(len(table), _NO_GOAL)
    is_wrong, finders = np.zeros(len(table), bool), list(map(GoalFinder, problems))
    for problem, finder, part in zip(problems, finders, parts, strict=True):
        codes, distinct = pd.factorize(texts[part])
        found = [finder.column_of(text) for text in distinct]
        columns[part] = np.array([_NO_GOAL if column is None else column for column in found], int)[codes]
        # A goal may be named NA, so that is an empty cell only where no candidate has the name.
        is_blank = np.array([text in MISSING for text in distinct], bool)[codes] & (columns[part] == _NO_GOAL)
        is_own = (columns[part] != _NO_GOAL) & problem.queries.is_candidate[rows[part], columns[part]]
        is_wrong[part] = ~is_blank & ~is_own

    def explain(row: int) -> str:
        number = next(number for number, part in enumerate(parts) if row in part)
        names = list(compress(finders[number].names, problems[number].queries.is_candidate[rows[row]]))
        hint = did_you_mean(texts[row], names)
        return f"is no candidate of this question.{hint} Give one in each row: {listed(sorted(names))}."

    refuse_rows(table, is_wrong, "goal", explain)
    return columns


def _refuse_repeats(table: pd.DataFrame, responses: np.ndarray, columns: np.ndarray) -> None:
    """A person may name a goal once for a question. An empty row beside their answer does no harm."""
    pairs = pd.DataFrame({"response": responses, "column": columns})

    def explain(row: int) -> str:
        repeat, earlier = Record(table, row), Record(table, int((pairs == pairs.iloc[row]).all(axis=1).argmax()))
        fix = "Remove the repeat, or, if several people answered, name them in a column person."
        return f"has the goal {repeat['goal']!r} in {earlier.place_beside(repeat)} already. {fix}"

    refuse_rows(table, pairs.duplicated().to_numpy() & (columns != _NO_GOAL), "id", explain)
    is_anonymous = (table["person"] == "").to_numpy()
    if not is_anonymous.all():
        refuse_rows(table, is_anonymous, "id", "has no person, although other rows do. Fill in the column.")


def _read_scores(table: pd.DataFrame, is_named: np.ndarray) -> np.ndarray:
    scores = np.where(is_named, 0, -np.inf)
    if "score" not in table:
        return scores
    has_score = ~table["score"].isin(MISSING).to_numpy()
    refuse_rows(table, has_score & ~is_named, "score", "has no goal. Name the goal, or remove the row.")
    scores[matches(table["score"], _MINUS_INFINITY)] = -np.inf  # The logarithm of a goal that is ruled out.
    if (is_number := scores == 0).any():
        fix = "Write all scores with a decimal point, and with no mark between thousands."
        scores[is_number] = read_numbers(table[is_number], ["score"], None, fix)[:, 0]
    return scores


def refuse_rows(table: pd.DataFrame, is_wrong: np.ndarray, column: str, explain: str | Callable[[int], str]) -> None:
    """If any row is wrong, explains the first, and names a few of the others. A function is given the row's number."""
    if not is_wrong.any():
        return
    first, *others = np.flatnonzero(is_wrong).tolist()
    row, examples = Record(table, first), [Record(table, other) for other in others[:_MOST_EXAMPLES]]
    message = f"the {column} {row[column]!r} {explain(first) if callable(explain) else explain}"
    if others:
        shown = ", ".join(f"{each[column]!r} in {each.place_beside(row)}" for each in examples)
        message += f" There {'is 1 more' if len(others) == 1 else f'are {len(others):,} more, such as'}: {shown}."
    raise row.error(message)


def _nothing_answered(path: Path) -> UserError:
    return UserError(f"{path} answers no question. Fill in the column goal, and save the file. {_FORM}")
