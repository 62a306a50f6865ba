"""The command `questions`, which writes a stored run's queries for methods outside gr_runner, and for people."""

import argparse
import shlex
from pathlib import Path

from gr_runner.cli.arguments import store_of
from gr_runner.cli.recorded_keys import recorded_overrides
from gr_runner.cli.stored_runs import SCORING_KEYS, plan_on
from gr_runner.config.composing.overrides import key_of
from gr_runner.errors import ConfigError
from gr_runner.evaluation.outside.base import ANY_METHOD
from gr_runner.evaluation.outside.question_folder import FolderOptions, write_questions
from gr_runner.experiments.locating import find_run
from gr_runner.storage.record import RECORD_FILE
from gr_runner.tools import console
from gr_runner.tools.files import require_writable


def questions(arguments: argparse.Namespace) -> int:
    store = store_of(arguments, SCORING_KEYS)
    run, out = find_run(arguments.run, store), Path(arguments.out).expanduser()
    if (out / RECORD_FILE).exists():
        raise ConfigError(f"--out={out} is a run's folder, which holds the answers. Choose another.")
    recorded = recorded_overrides(run, arguments, store)
    plan = plan_on(run, arguments, store, [*ANY_METHOD, *recorded, *arguments.overrides])
    require_writable(out, "--out")
    options = FolderOptions(arguments.fold, arguments.participants, arguments.pictures, arguments.clips)
    # The README is handed out. The run's folder holds the answers, and a fraction tells each episode's length.
    in_readme = _scoring_command("RUN", [f"{key_of(override)}=..." for override in arguments.overrides])
    count = write_questions(plan.problems, out, options, in_readme)
    flags = ["--config-dir", arguments.config_dir] if arguments.config_dir else []
    flags += ["--trust-code"] if arguments.trust_code else []
    console.say(f"Wrote {console.counted(count, 'question')} to {out}. README.md there describes them.")
    console.say(f"To score the answers:\n  {_scoring_command(arguments.run, [*arguments.overrides, *flags])}")
    return 0


def _scoring_command(run: str, words: list[str]) -> str:
    return shlex.join(["gr-runner", "score", run, "recognizer=answers", "recognizer.path=answers.csv", *words])
