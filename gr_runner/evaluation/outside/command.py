"""`recognizer=command`: a program that reads questions on its standard input, and prints a line of JSON for each."""

import contextlib
import functools
import json
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from gr_runner.config.base import Count, NonNegative, Positive
from gr_runner.errors import UserError
from gr_runner.evaluation.outside.base import OutsideMethod, Replies
from gr_runner.evaluation.outside.command_answers import AnswerError, by_column, read_answer
from gr_runner.evaluation.outside.command_process import Log, Program
from gr_runner.evaluation.outside.goal_names import GoalFinder
from gr_runner.evaluation.outside.materials import write_materials
from gr_runner.evaluation.outside.questions import folder_name, questions_of
from gr_runner.evaluation.problem import Problem
from gr_runner.recognition.prepared import are_distributions
from gr_runner.storage.layout import COMMAND_LOG
from gr_runner.storage.provenance.command_files import argv_of
from gr_runner.tools import console
from gr_runner.types import Json

_GIVEN_UP = "given_up"
_RESTART_FACTOR, _RESTART_SLACK = 3, 2.0
"""Once a start has been timed, a restart for the same problem gets three times as long, and two seconds more."""
_TIMEOUTS_BEFORE_ANY_ANSWER = 2  # Each of these takes all of `startup`, so fewer are allowed than `max_failures`.
_SECONDS_BEFORE_NOTICE = 10
_FLUSH = "The program must end each answer's line and flush its output before it reads the next question."


class Command(OutsideMethod):
    """The keys are explained in conf/recognizer/command.yaml."""

    command: list[str]
    timeout: Positive = 60
    startup: NonNegative = 120
    max_failures: Count = 20

    runs_command: ClassVar[bool] = True  # The trust gate lies in a lower layer, and cannot import this class.

    def check(self, problems: Sequence[Problem]) -> None:
        argv_of(self.command)

    def reply(self, problems: Sequence[Problem], folder: Path) -> list[Replies]:
        dialogue, replied = _Dialogue(self), []
        try:
            for problem in problems:
                with tempfile.TemporaryDirectory(prefix="gr_runner-problem-", ignore_cleanup_errors=True) as scratch:
                    replied.append(dialogue.ask_all(problem, Path(scratch).absolute() / folder_name(problem)))
                    # No process may see materials that hold the answers to its later questions.
                    if problem.may_hold_other_answers or problem is problems[-1]:
                        dialogue.stop_program(waits=True)
            dialogue.require_an_answer()
        finally:
            dialogue.stop_program()
            (folder / COMMAND_LOG).write_text(dialogue.log.text(), "utf-8")
        return replied


class _Dialogue:
    """Puts a run's questions to the program, starts the program again when need be, and decides when to give up."""

    def __init__(self, settings: Command) -> None:
        self.settings, self.log = settings, Log()
        self._program: Program | None = None
        self._startup = settings.startup
        self._is_ready = False  # Whether the running program has had the time to learn the present problem.
        self._has_answered, self._failures_in_a_row, self._timeouts = False, 0, 0
        self._warnings: dict[str, str] = {}  # For each reason, about the first such failure.

    def ask_all(self, problem: Problem, materials: Path) -> Replies:
        write_materials(problem, materials, self.settings.declared)
        finder = GoalFinder(problem)
        column_of = functools.cache(finder.column_of)
        scores, failures = np.full((len(problem.queries), len(finder.names)), np.nan), {}
        self._startup, self._is_ready = self.settings.startup, False
        for row, question in questions_of(problem, self.settings.declared):
            if self._failures_in_a_row >= self.settings.max_failures:
                failures[row] = _GIVEN_UP
                self._warnings[_GIVEN_UP] = (
                    f"The program failed {self._failures_in_a_row} times in a row, so the remaining questions were "
                    "not asked. Raise recognizer.max_failures to go on."
                )
                continue
            try:
                answer = by_column(self._ask(question | {"problem": str(materials)}), question["candidates"], column_of)
            except AnswerError as error:
                failures[row] = error.reason
                self._handle(error, question["id"])
            else:
                scores[row, list(answer)] = list(answer.values())
                if (
                    answer
                    and not self._has_answered
                    and not are_distributions(np.nan_to_num(scores[[row]], neginf=0)).all()
                ):
                    self.settings.require_uniform_prior(problem)  # At once, since the remaining answers may be costly.
                self._has_answered, self._failures_in_a_row = True, 0
        return Replies(scores, failures, warnings=list(self._warnings.values()))

    def stop_program(self, waits: bool = False) -> None:
        if self._program and waits:
            self._program.end_input()
        if self._program:
            self._program.stop()
        self._program, self._is_ready = None, False

    def require_an_answer(self) -> None:
        if not self._has_answered:
            self.stop_program()
            lines = ["recognizer.command answered no question.", *self._warnings.values(), self.log.tail()]
            raise UserError("\n".join(lines))

    def _ask(self, question: Json) -> list[tuple[str, object]]:
        is_new = self._program is None
        program = self._program = self._program or Program(argv_of(self.settings.command), self.log)
        was_ready, self._is_ready, started = self._is_ready, True, time.monotonic()
        seconds = self.settings.timeout + (0 if was_ready else self._startup)
        program.send(json.dumps(question, separators=(",", ":")).encode() + b"\n")
        try:
            with contextlib.nullcontext() if self._has_answered else _notice_if_slow(seconds, self.log):
                answer = read_answer(program.lines(seconds), question["id"], self.log)
        except TimeoutError as error:
            keys = "recognizer.timeout" if was_ready else "recognizer.timeout or recognizer.startup"
            cause = f"It gave no answer in {seconds:.3g} s. Raise {keys} if it needs longer."
            if not self._has_answered and question["id"].encode() in program.end_input():
                cause = f"Its answer came only when its input ended, so buffering is the likely cause. {_FLUSH}"
            raise AnswerError("timeout", cause, needs_restart=True) from error
        if is_new:
            self._startup = min(self.settings.startup, _RESTART_FACTOR * (time.monotonic() - started) + _RESTART_SLACK)
        return answer

    def _handle(self, error: AnswerError, question_id: str) -> None:
        cause = str(error)
        if error.reason == "crash" and self._program:
            self._program.end_input()
            cause += f" Its exit code was {self._program.process.poll()}."
        if error.needs_restart:
            self.stop_program()
        self.log.add(f"[Question {question_id} failed: {error.reason}] {cause}\n".encode(errors="replace"))
        self._warnings.setdefault(error.reason, f"The program's first failure of the kind {error.reason}: {cause}")
        self._failures_in_a_row += 1
        self._timeouts += isinstance(error.__cause__, TimeoutError)  # Chatter that no answer followed counts too.
        if self._failures_in_a_row >= self.settings.max_failures or self._timeouts >= _TIMEOUTS_BEFORE_ANY_ANSWER:
            self.require_an_answer()


@contextlib.contextmanager
def _notice_if_slow(seconds: float, log: Log) -> Iterator[None]:
    notice = f"Waiting up to {seconds:g} s for the program's first answer. {_FLUSH}"
    timer = threading.Timer(_SECONDS_BEFORE_NOTICE, lambda: console.say(f"{notice}\n{log.tail()}"))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
