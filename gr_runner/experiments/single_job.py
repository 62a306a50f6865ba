"""Running one job from its composed config, with Hydra's run folder and callbacks."""

from pathlib import Path

from hydra.core.utils import run_job
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from gr_runner.config.composing.composer import Composer
from gr_runner.config.composing.hydra_internals import Callbacks, separate_hydra
from gr_runner.config.job import absolute
from gr_runner.config.sections import escape_interpolations
from gr_runner.experiments.printing import print_results
from gr_runner.experiments.resolving import resolve
from gr_runner.experiments.runs.checks.typed_keys import TypedKeys
from gr_runner.experiments.runs.job import Job, Result
from gr_runner.experiments.runs.plan import make_plan
from gr_runner.experiments.sweeps.jobs import SweepJob
from gr_runner.experiments.sweeps.listing import print_dry_run
from gr_runner.storage.layout import RunFolder
from gr_runner.storage.summary import Summary
from gr_runner.tools import console
from gr_runner.tools.files import require_writable
from gr_runner.tools.space import writing_to


@separate_hydra()
def run_single_job(composer: Composer, config: DictConfig, started: float) -> Result:
    """`started` is when the command began, by `time.perf_counter`."""
    plan = make_plan(resolve(composer, config))
    TypedKeys().add(plan).refuse_idle()
    directory = Path(absolute(config.hydra.run.dir))
    plan.check_directory(directory, "hydra.run.dir")
    finished_in = plan.finished_in()
    if finished_in is None:
        RunFolder(directory).require_free("hydra.run.dir")
    if plan.settings.dry_run:
        print_dry_run([SweepJob.of(0, plan.name, directory, plan)])
        return Result(directory, "dry_run", {}, [], None, None, {})
    if finished_in is not None:
        console.say(f"This config has already finished, in {finished_in}.")
        return Result.of(finished_in, Summary.read(finished_in))

    require_writable(plan.settings.output_root, "output_root")
    require_writable(directory, "hydra.run.dir")
    with RunFolder(directory).lock():  # Hydra writes into the folder before the job takes it.
        plan.store.check()
    config.hydra.mode, config.hydra.run.dir = RunMode.RUN, escape_interpolations(str(directory))
    callbacks = Callbacks(config)
    callbacks.on_run_start(config=config, config_name=composer.config_name)
    context = HydraContext(composer.loader(), callbacks)
    job = Job(plan, RunFolder(directory), started=started)
    with writing_to(directory):
        outcome = run_job(lambda _: job.execute(), config, "hydra.run.dir", None, context)
    callbacks.on_run_end(config=config, config_name=composer.config_name, job_return=outcome)
    if isinstance(outcome._return_value, Exception):
        raise outcome._return_value  # Hydra's own accessor would print a line of its own first.
    result: Result = outcome.return_value
    print_results(plan, result)
    return result
