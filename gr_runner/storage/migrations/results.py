"""Works out what earlier releases did not store about a finished run, and names the metrics that have changed."""

import numpy as np

from gr_runner.config.sections import flatten
from gr_runner.storage.layout import QUERIES_FILE, RunFolder
from gr_runner.storage.provenance.identity import OUR_MODULES, SECTIONS_OF_PART, SOFTWARE, Digests, models_by_goal
from gr_runner.storage.provenance.own_sources import texts_in
from gr_runner.storage.results import CREDIT_METRICS, OVERALL_ACCURACY, PARTIAL_ACCURACY, read_queries
from gr_runner.storage.summary import Summary
from gr_runner.types import Json, goal_of

_NO_EFFECT_ON_RESULTS = ("python", "hydra-core", "pyarrow", "mlflow")
_TIMES_WITH_TRAINING = ("seconds/recognition", "recognition/seconds/learn_domain", "recognition/seconds/adapt")


def redefined_metrics(record: Json, results: Json) -> set[str]:
    """The metrics that the run's release computed by another method. `results` is the content of its results.json."""
    names = set() if record["has_own_files"] else {"accuracy_low", "accuracy_high"}
    if not record["paths_are_remembered"]:  # Releases 0.1 and 0.2.
        names |= {"steps_to_90", "steps_to_90_guided"}
    if results.get("format_version") == 1:
        names |= {"ranked_first", "convergence", "switch_delay", "switch_missed"}
    return names


def comparable_results(stored: Json, reproduced: Json) -> Json:
    """The stored results.json without what a run no longer writes: version 1 had confusion matrices of any size."""
    if stored.get("format_version") == 1 and not reproduced.get("confusion"):
        return stored | {"confusion": {}}
    return stored


def current_metrics(metrics: dict[str, float], summary: Summary, folder: RunFolder) -> dict[str, float]:
    """A run's `metrics`, made comparable with those of a run today."""
    if OVERALL_ACCURACY in metrics and PARTIAL_ACCURACY not in metrics and (folder.results / QUERIES_FILE).is_file():
        metrics = metrics | _partial_view_metrics(metrics, folder)
    # Release 0.1, which had no phase `figures`, counted the training of a recognizer's agents as recognition.
    if "figures" not in summary.seconds and any(model["source"] != "cache" for model in summary.recognizer_models):
        return {name: value for name, value in metrics.items() if name not in _TIMES_WITH_TRAINING}
    return metrics


def _partial_view_metrics(stored: dict[str, float], folder: RunFolder) -> dict[str, float]:
    """Releases 0.1 and 0.2 did not store the means over partial views."""
    queries = read_queries(folder).to_pandas().query("fraction < 1").dropna(subset="credit")
    if queries.empty:
        return {}
    metrics = {
        f"{prefix}partial": float(queries[column].astype(float).groupby(queries["episode"]).mean().mean())
        for prefix, column in CREDIT_METRICS.items()
        if column in queries
    }
    majorities = [value for name, value in stored.items() if name.startswith("recognition/majority/")]
    if majorities and np.allclose(majorities, majorities[0]):  # They differ only if an actor changes its goal.
        metrics["recognition/majority/partial"] = majorities[0]
    return metrics


def digests_of_run(summary: Summary, record: Json) -> Digests:
    """Everything that made a finished run. Without `made_by`, which came with 0.3, it is gathered from the record."""
    if summary.made_by is not None:
        given, opened = summary.made_by["given"], summary.made_by["opened"]
        return {part: opened.get(part, {}) | given.get(part, {}) for part in given | opened}
    digests = {SOFTWARE: _software(record), **_own_code(record)}
    if loaded := [model for model in summary.models if model["source"] == "loaded"]:
        digests["model.path"] = models_by_goal({goal_of(model.get("goal")): model["key"] for model in loaded})
    if record["config"]["data"]["path"] and summary.dataset_digest:
        digests["data.path"] = {"the episodes": summary.dataset_digest}
    return digests


def _software(record: Json) -> dict[str, str]:
    software = {name: version for name, version in record["versions"].items() if name not in _NO_EFFECT_ON_RESULTS}
    # Release 0.1, when run from a checkout, recorded the version number of whichever release was installed.
    if not record["has_own_files"]:
        software["gr-runner"] = "0.1.0"
    if commit := record["gr_runner"].get("commit"):
        software["gr-runner"] += f"+{commit[:8]}"
    return software


def _own_code(record: Json) -> Digests:
    """Release 0.2 saved the user's modules without saying which part each belongs to, and 0.1 saved none."""
    config, digests = record["config"], {}
    saved = {name: digest for name, digest in record["own_files"].items() if name.endswith(".py")}
    named = {part: _module_files([config[name] for name in names]) for part, names in SECTIONS_OF_PART.items()}
    only_imported = {name: saved[name] for name in saved.keys() - set().union(*named.values())}
    for part, names in named.items():
        if modules := {name: saved[name] for name in names if name in saved}:
            digests[part] = only_imported | modules
        elif not record["has_own_files"]:
            targets = [value for key, value in flatten(config[part]).items() if key.endswith("_target_")]
            own_targets = [target for target in targets if not target.startswith(OUR_MODULES)]
            digests[part] = dict.fromkeys(_module_files(own_targets), "not recorded")
    return digests


def _module_files(settings: object) -> set[str]:
    """The files that the dotted names among these settings would lie in."""
    modules = [text.replace(":", ".").rpartition(".")[0].replace(".", "/") for text in texts_in(settings)]
    return {name for module in modules if module for name in (f"{module}.py", f"{module}/__init__.py")}
