"""`gr-runner KEY=VALUE...`, with no command: one job, or with `-m` a sweep."""

from hydra.types import RunMode
from omegaconf import DictConfig

from gr_runner.cli.hydra_flags import only_shows, show_for_flags
from gr_runner.cli.parser import COMMANDS
from gr_runner.config.composing.composer import BUILT_IN, Composer
from gr_runner.config.composing.hydra_internals import get_args_parser
from gr_runner.config.job import absolute
from gr_runner.errors import ConfigError, did_you_mean


def run(words: list[str], started: float) -> int:
    """`started` is when the command began, by `time.perf_counter`."""
    parser = get_args_parser()
    parser.add_argument("--trust-code", action="store_true", help="run the code that data.path holds or names")
    arguments = parser.parse_intermixed_args(words)
    overrides = arguments.overrides
    if overrides and overrides[0].isalpha() and (hint := did_you_mean(overrides[0], COMMANDS)):
        raise ConfigError(f"'{overrides[0]}' is not a command.{hint}")
    composer = Composer(
        arguments.config_dir and absolute(arguments.config_dir),
        arguments.config_name or "config",
        absolute(arguments.config_path or str(BUILT_IN)),
        trusts_code=arguments.trust_code,
    )
    if only_shows(arguments):
        return show_for_flags(composer, parser, arguments)

    # An experiment file may ask for a sweep, so the overrides are read as a sweep's until the mode is known.
    names_experiment = any(override.lstrip("+").startswith(("experiment=", "hydra.mode=")) for override in overrides)
    if arguments.multirun or ((names_experiment or arguments.config_name) and not arguments.run):
        config = composer.compose(composer.rewrite(overrides, multirun=True), RunMode.MULTIRUN)
        if arguments.multirun or config.hydra.mode == RunMode.MULTIRUN:
            from gr_runner.experiments.sweeps.sweep import run_sweep

            return 1 if run_sweep(composer, config).failures() else 0
    _run_job(composer, composer.compose_typed(overrides), started)
    return 0


def _run_job(composer: Composer, config: DictConfig, started: float) -> None:
    """Under torchrun the first process runs the job, and the others only take part in its training."""
    from gr_runner.agents.training import distributed
    from gr_runner.experiments.single_job import run_single_job

    world = distributed.current_world()
    if world.leads:
        run_single_job(composer, config, started)
    else:
        from gr_runner.agents.training.loop import follow

        follow()
    world.dismiss()
