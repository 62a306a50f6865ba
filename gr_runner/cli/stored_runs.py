"""The commands on a stored run: `export`, `score`, `reproduce`, `pack` and `upload`."""

import argparse
import contextlib
import shlex
from pathlib import Path

from omegaconf import DictConfig

from gr_runner.cli.arguments import gate_of, output_root_of, store_of, typed_values
from gr_runner.cli.recorded_keys import recorded_overrides
from gr_runner.config.composing.composer import Composer
from gr_runner.config.composing.overrides import quoted
from gr_runner.config.sections import escape_interpolations, flatten
from gr_runner.data.dataset import Dataset
from gr_runner.data.export import export as export_dataset
from gr_runner.errors import ConfigError, UserError, shortened
from gr_runner.evaluation import outside
from gr_runner.experiments.locating import find_run, find_run_or_sweep
from gr_runner.experiments.printing import print_accuracy, print_mlflow_hint
from gr_runner.experiments.reproduction.inputs import MOVABLE_INPUTS, require_one_input_each
from gr_runner.experiments.reproduction.job import Reproducer, reproduce_run
from gr_runner.experiments.reproduction.sweep import SweepReproducer, jobs_of_sweep
from gr_runner.experiments.resolving import resolve
from gr_runner.experiments.runs.job import Job
from gr_runner.experiments.runs.plan import Plan, make_plan
from gr_runner.experiments.runs.publishing import upload_run
from gr_runner.experiments.sweeps.parent import log_report, started_jobs, upload_sweep
from gr_runner.storage.layout import SCORES_FOLDER, RunFolder
from gr_runner.storage.record import RECORD_FILE, read_record
from gr_runner.storage.results import candidate_names
from gr_runner.storage.sweep_index import BENCHMARK_FILE, SWEEP_FILE, SweepIndex
from gr_runner.storage.tracking.store import Store
from gr_runner.storage.trust.own_paths import is_remembered
from gr_runner.tools import console
from gr_runner.tools.files import require_writable, slug
from gr_runner.tools.secrets import masked_values

_DATA_KEYS = ("data.train", "data.folds", "data.goals", "data.columns", "data.time_format", "data.decimal")
SCORING_KEYS = ("observe", "assume", *_DATA_KEYS, "seed")
"""The keys that change what a recognizer is asked or told about a stored run."""
_LONGEST_NOTICE = 300


def export(arguments: argparse.Namespace) -> int:
    run = find_run(arguments.run, store_of(arguments))
    dataset = Dataset(run, gate=gate_of(arguments))
    dataset.selections(0)  # If the views need untrusted code, this refuses before anything is written.
    require_writable(out := Path(arguments.out).expanduser(), "--out")
    console.say(export_dataset(dataset, arguments.format, out, list(candidate_names(RunFolder.found(run)))))
    return 0


def score(arguments: argparse.Namespace) -> int:
    """A run with `data.path`, whose results are kept inside the scored run's folder and out of MLflow."""
    store = store_of(arguments, ("recognizer", "data.judgements", *SCORING_KEYS))
    run = find_run(arguments.run, store)
    if not any(key.startswith("recognizer") for key in typed_values(arguments)):
        raise ConfigError("Name the recognizer to score, as in: gr-runner score RUN recognizer=bayes")
    recorded = recorded_overrides(run, arguments, store) if _names_outside_method(arguments) else []
    if recorded:
        console.say(f"As in the run: {shortened(shlex.join(recorded), _LONGEST_NOTICE)}")
    plan = plan_on(run, arguments, store, [*recorded, *arguments.overrides])
    assert plan.recognition is not None

    out = Path(arguments.out or run / SCORES_FOLDER / slug(plan.recognition.name)).expanduser().absolute()
    plan.check_directory(out, "--out")
    if (out / "dataset").is_dir() or (out / "recognition").is_dir():
        raise ConfigError(f"--out={out} is a run's folder. Choose another.")
    RunFolder(out, flat=True).require_free("--out")
    require_writable(out, "--out")
    result = Job(plan, RunFolder(out, flat=True)).execute(tracked=False)
    print_accuracy(plan.recognition.name, plan.settings.observe, result.metrics)
    console.say(f"Results: {out}")
    return 0


def _names_outside_method(arguments: argparse.Namespace) -> bool:
    recognizer = Composer.of(arguments.config_dir).compose_typed(arguments.overrides).recognizer
    return isinstance(recognizer, DictConfig) and str(recognizer.get("_target_")).startswith(outside.__name__)


def plan_on(run: Path, arguments: argparse.Namespace, store: Store, overrides: list[str]) -> Plan:
    """Plans the job that has these overrides, and the run as its `data.path`."""
    composer = Composer.of(arguments.config_dir, arguments.trust_code)
    paths = {"data.path": run, "output_root": output_root_of(run, arguments, store)}
    places = [f"{key}={quoted(escape_interpolations(str(path)))}" for key, path in paths.items()]
    return make_plan(resolve(composer, composer.compose_typed([*overrides, *places, "video.episodes=0"])))


def reproduce(arguments: argparse.Namespace) -> int:
    typed_store = store_of(arguments, MOVABLE_INPUTS)
    folder, job_ids = find_run_or_sweep(arguments.run, typed_store)
    jobs = jobs_of_sweep(folder, job_ids, typed_store) if (folder / SWEEP_FILE).is_file() else None
    new_places = {key: place for key, place in typed_values(arguments).items() if key in MOVABLE_INPUTS}
    runs = [job.directory for job in jobs or () if (job.directory / RECORD_FILE).is_file()] or [folder]
    require_one_input_each(new_places, runs)
    store = Store(output_root_of(runs[0], arguments, typed_store), typed_store.given_uri)
    with contextlib.closing(gate_of(arguments)) as gate:
        reproducer = Reproducer(store, gate, new_places, arguments.trust_pickle, arguments.retrain)
        if jobs is None:
            return 0 if reproduce_run(reproducer, folder) else 1
        return 0 if SweepReproducer(reproducer, folder, jobs).execute() else 1


def pack(arguments: argparse.Namespace) -> int:
    from gr_runner.experiments.packing import bundle  # No other command here needs the searches' code.

    folder, _ = find_run_or_sweep(arguments.run, store_of(arguments))
    bundle.pack(folder, Path(arguments.out).expanduser().absolute(), arguments.hide, arguments.allow)
    return 0


def upload(arguments: argparse.Namespace) -> int:
    typed_store = store_of(arguments, ["tracking.experiment"])
    folder = Path(arguments.run).expanduser().absolute()
    if not folder.is_dir():
        raise UserError(f"{arguments.run} is no folder. Give the folder of a run or of a sweep.")
    is_sweep = (folder / SWEEP_FILE).is_file()
    runs = started_jobs(SweepIndex.read(folder)) if is_sweep else [folder]
    for run in runs:
        _refuse_stored_secrets(run)
    store, experiment = _upload_destination(runs[0], arguments, typed_store), None
    if "tracking.experiment" in typed_values(arguments):
        experiment = str(Composer.of(arguments.config_dir).compose_typed(arguments.overrides).tracking.experiment)
    require_writable(store.output_root, "output_root")
    store.check()
    if is_sweep:
        from gr_runner.benchmarks.running import log_scoreboard  # No other command here needs the benchmarks' code.

        summarise = log_scoreboard if (folder / BENCHMARK_FILE).is_file() else log_report
        run_id = upload_sweep(folder, store, experiment, summarise)
    else:
        run_id = upload_run(folder, store, experiment)
    print_mlflow_hint(store, run_id)
    return 0


def _upload_destination(run: Path, arguments: argparse.Namespace, typed_store: Store) -> Store:
    """The store that the user typed, or else the one that the run was meant for."""
    output_root, recorded = output_root_of(run, arguments, typed_store), read_record(run)["config"]["tracking"]["uri"]
    if not recorded or {"output_root", "tracking.uri"} & typed_values(arguments).keys():
        return Store(output_root, typed_store.given_uri)
    store = Store(output_root, recorded)
    if recorded != typed_store.given_uri and not is_remembered(recorded):
        raise ConfigError(
            f"{arguments.run} names the store {store.shown}, which no run of yours has used on this machine. "
            "An upload would send your MLflow credentials there too. If that is the store that you want, add "
            f"tracking.uri={shlex.quote(store.shown)}. Otherwise give your own tracking.uri or output_root."
        )
    return store


def _refuse_stored_secrets(run: Path) -> None:
    """A secret in a run's record is in its other files too, and an upload would publish them."""
    settings = flatten(read_record(run)["config"])
    if keys := [key for key, value in settings.items() if masked_values(value, key) != value]:
        raise UserError(
            f"The files in {run} hold the secret of {keys[0]}, so nothing is uploaded. `gr-runner reproduce` makes "
            "the same run in a new folder, without storing the secret. Upload that one."
        )
