"""`gr-runner score`: a run with `data.path`, kept inside the scored run's folder and out of MLflow."""

import argparse
from pathlib import Path

from gr_runner.cli.arguments import add_run, add_trust_code, output_root_of, run_folder, store_of
from gr_runner.cli.output import print_accuracy
from gr_runner.config.composer import Composer
from gr_runner.config.overrides import key_of, quoted
from gr_runner.config.sections import inert
from gr_runner.errors import ConfigError
from gr_runner.experiments.runs.job import Job
from gr_runner.experiments.runs.plan import Plan, job_config
from gr_runner.storage.layout import SCORES_FOLDER, RunFolder
from gr_runner.storage.reuse import require_free_for_run
from gr_runner.tools import console
from gr_runner.tools.files import require_writable, slug

_DATA_KEYS = ("data.train", "data.folds", "data.goals", "data.columns", "data.time_format", "data.decimal")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--out", metavar="DIR")
    add_trust_code(parser)


def execute(arguments: argparse.Namespace) -> int:
    store = store_of(arguments, ("recognizer", "observe", "assume", *_DATA_KEYS, "seed"))
    folder, composer = run_folder(arguments.run, store), Composer.of(arguments.config_dir, arguments.trust_code)
    if not any(key_of(override).startswith("recognizer") for override in arguments.overrides):
        raise ConfigError("Name the recognizer to score, as in: gr-runner score RUN recognizer=bayes")
    places = {"data.path": folder, "output_root": output_root_of(folder, arguments, store)}
    overrides = [*arguments.overrides, *(f"{key}={quoted(inert(str(path)))}" for key, path in places.items())]
    plan = Plan(job_config(composer, composer.compose_typed([*overrides, "video.episodes=0"])))
    assert plan.recognition is not None

    out = Path(arguments.out or folder / SCORES_FOLDER / slug(plan.recognition.name)).expanduser().absolute()
    plan.check_directory(out, "--out")
    if (out / "dataset").is_dir() or (out / "recognition").is_dir():
        raise ConfigError(f"--out={out} is a run's folder. Choose another.")
    require_free_for_run(RunFolder(out, flat=True), "--out")
    require_writable(out, "--out")
    result = Job(plan, RunFolder(out, flat=True)).execute(tracked=False)
    print_accuracy(plan.recognition.name, plan.settings.observe, result.metrics)
    console.say(f"Results: {out}")
    return 0
