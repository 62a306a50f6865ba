"""`gr-runner score`: a recognizer on a stored dataset."""

import argparse
from pathlib import Path

from gr_runner.commands.arguments import composer_of, recorded_job, run_folder, store_of
from gr_runner.errors import ConfigError
from gr_runner.tools import console
from gr_runner.tools.files import require_writable


def execute(arguments: argparse.Namespace) -> int:
    from gr_runner.commands.output import print_accuracy
    from gr_runner.dataset.reader import Dataset
    from gr_runner.runner.job import one_thread
    from gr_runner.runner.plan import Plan
    from gr_runner.tools.files import slug

    store, composer = store_of(arguments, ("recognizer",)), composer_of(arguments)
    folder = run_folder(arguments.run, store)
    dataset, job = Dataset(folder), recorded_job(folder, arguments, store)
    job.values["recognizer"] = composer.recognizer_for(job.values, arguments.overrides)
    name = job.values["recognizer"]["name"]
    if name == "none":
        raise ConfigError("Name the recognizer to score, as in: gr-runner score RUN recognizer=bayes")
    job.values["model"]["path"] = job.values["train"]["init_from"] = job.values["guidance"]["inverse_model"] = None
    plan = Plan(job, actors=frozenset(dataset.manifest["model_keys"].values()))
    out = Path(arguments.out or folder / "scores" / slug(name)).expanduser()
    require_writable(out, "--out")

    from gr_runner.scoring.evaluation import Evaluation
    from gr_runner.scoring.figures import draw_results

    assert plan.recognizer is not None
    with one_thread():
        evaluation = Evaluation(plan.recognizer, plan.recognition_context(), dataset)
        evaluation.write(out)
        firsts = [episode["episode"] for episode in dataset.episodes if episode["number"] == 0]
        draw_results(evaluation, name, [evaluation.belief(episode) for episode in firsts], out)
    print_accuracy(name, plan.settings.observe, evaluation.metrics())
    console.say(f"Results: {out}")
    return 0
