"""`gr-runner upload`: send a folder's run or sweep to MLflow, or what the store lacks of it."""

import argparse
import shlex
from pathlib import Path

from gr_runner.cli.arguments import output_root_of, store_of
from gr_runner.cli.output import ui_hint
from gr_runner.config.composer import Composer
from gr_runner.config.overrides import key_of
from gr_runner.config.sections import flatten
from gr_runner.errors import ConfigError, UserError
from gr_runner.experiments.runs.publishing import upload
from gr_runner.experiments.sweeps.parent import started_jobs, upload_sweep
from gr_runner.storage.record import read_record
from gr_runner.storage.sweep_index import SWEEP_FILE, SweepIndex
from gr_runner.storage.tracking.store import Store
from gr_runner.storage.trust.own_paths import is_remembered
from gr_runner.tools import console
from gr_runner.tools.files import require_writable
from gr_runner.tools.secrets import masked_values


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN_OR_SWEEP", help="its folder")


def execute(arguments: argparse.Namespace) -> int:
    given = store_of(arguments, ["tracking.experiment"])
    folder = Path(arguments.run).expanduser().absolute()
    if not folder.is_dir():
        raise UserError(f"{arguments.run} is no folder. Give that of a run or of a sweep.")
    is_sweep = (folder / SWEEP_FILE).is_file()
    runs = started_jobs(SweepIndex.read(folder)) if is_sweep else [folder]
    for run in runs:
        _refuse_stored_secrets(run)

    # What is typed wins; then comes the store that the run was meant for.
    typed = set(map(key_of, arguments.overrides))
    recorded_uri = None if "output_root" in typed else read_record(runs[0])["config"]["tracking"]["uri"]
    uri = given.given_uri if "tracking.uri" in typed else recorded_uri or given.given_uri
    store = Store(output_root_of(runs[0], arguments, given), uri)
    if uri and uri != given.given_uri and not is_remembered(uri):
        raise ConfigError(
            f"{arguments.run} names the store {store.shown}, which no run of yours has used on this machine. "
            "An upload would send your MLflow credentials there too. If that is the store that you want, add "
            f"tracking.uri={shlex.quote(store.shown)}. Otherwise give your own tracking.uri or output_root."
        )
    experiment = None
    if "tracking.experiment" in typed:
        experiment = str(Composer.of(arguments.config_dir).compose_typed(arguments.overrides).tracking.experiment)
    require_writable(store.output_root, "output_root")
    store.check()

    run_id = upload_sweep(folder, store, experiment) if is_sweep else upload(folder, store, experiment)
    console.say(f"MLflow:  {ui_hint(store)}   (run {run_id})")
    return 0


def _refuse_stored_secrets(run: Path) -> None:
    """Releases 0.1 and 0.2 wrote secrets into several of a run's files."""
    settings = flatten(read_record(run)["config"])
    if keys := [key for key, value in settings.items() if masked_values(value, key) != value]:
        raise UserError(
            f"The files in {run} hold the secret of {keys[0]}, so nothing is uploaded. `gr-runner reproduce` makes "
            "the same run in a new folder, without storing the secret. Upload that one."
        )
