"""A sweep, and the table that ends it."""

from omegaconf import DictConfig

from gr_runner.agents.training import distributed
from gr_runner.cli.output import short, ui_hint
from gr_runner.config.composer import Composer
from gr_runner.config.hydra_internals import separate_hydra
from gr_runner.envs.inspection import close_inspection_envs, shared_inspection_envs
from gr_runner.errors import ConfigError
from gr_runner.experiments.sweeps.listing import print_dry_run, print_outcome
from gr_runner.experiments.sweeps.sweep import Sweep
from gr_runner.tools import console


@separate_hydra()
def run_many(composer: Composer, config: DictConfig) -> int:
    if distributed.process_count() > 1:
        raise ConfigError(
            "torchrun trains one agent over several processes. For a sweep, use hydra/launcher=joblib instead."
        )
    try:
        with shared_inspection_envs():
            return _run(Sweep(composer, config))
    finally:
        close_inspection_envs()


def _run(sweep: Sweep) -> int:
    if sweep.dry_run:
        print_dry_run(sweep.jobs)
        return int(any(job.error for job in sweep.jobs))
    run_id = sweep.execute()
    failures = print_outcome(sweep.jobs)
    console.say(f"\nSweep:   {short(sweep.directory)}")
    if (page := sweep.directory / "report" / "report.html").is_file():
        console.say(f"Report:  {short(page)}")
    console.say(f"MLflow:  {ui_hint(sweep.store)}   (run {run_id})")
    return int(failures > 0)
