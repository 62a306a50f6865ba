"""Turns a value of `model.path` (a path, a run folder, `runs:/ID` or `hf://...`) into a model's local files."""

import re
from pathlib import Path

from gr_runner.agents.importing.layouts import ModelChoice, ModelFiles, find
from gr_runner.errors import ModelError, missing_extra
from gr_runner.storage.summary import Summary
from gr_runner.storage.tracking.store import Store
from gr_runner.tools import console
from gr_runner.types import Goal, goal_label, goal_of

# The RL Zoo's repositories on the Hub also hold unpacked copies, videos and metrics, none of which is needed.
_HUB_FILES = ["*.zip", "config.yml", "args.yml", "vec_normalize.pkl", "vecnormalize.pkl", "normalization.npz"]
_METRICS = "train_eval_metrics.zip"


def model_files(reference: str, choice: ModelChoice, store: Store) -> ModelFiles:
    """Find the model that `reference` names, and download it if it is in the MLflow `store` or on the Hub."""
    if reference.startswith("hf://"):
        path = _fetch_from_hub(reference)
    elif reference.startswith("runs:/"):
        store.check()
        run_id, _, artifact = reference.removeprefix("runs:/").partition("/")
        path = store.download(run_id, artifact or "model")
    else:
        path = Path(reference).expanduser()
        if path.is_dir() and (summary := Summary.read_if_any(path)):
            path = _model_of_run(path, summary, choice.goal)
    return find(path, choice)


def _model_of_run(folder: Path, summary: Summary, goal: Goal) -> Path:
    models = [model for model in summary.models if len(summary.models) == 1 or goal_of(model["goal"]) == goal]
    if len(models) != 1:
        raise ModelError(
            f"The run {folder} has {len(summary.models)} models, and none for the goal {goal_label(goal)}. "
            "Use rollout=per_goal with its goals, or give one model's own path."
        )
    # The output root may have been moved since the run, so the cache above the run folder is tried first.
    in_caches = (parent / "models" / models[0]["key"] for parent in folder.parents)
    return next((path for path in in_caches if path.is_dir()), Path(models[0]["path"]))


def _fetch_from_hub(reference: str) -> Path:
    match = re.fullmatch(r"hf://([\w.-]+/[\w.-]+)(?:@([\w./-]+))?", reference)
    if match is None:
        raise ModelError(f"model.path={reference}: write hf://OWNER/REPO, or hf://OWNER/REPO@REVISION.")
    try:
        from huggingface_hub import snapshot_download
    except ImportError:
        raise missing_extra(f"model.path={reference}", "hub") from None
    try:
        with console.silenced():
            folder = snapshot_download(match[1], revision=match[2], allow_patterns=_HUB_FILES, ignore_patterns=_METRICS)
    except Exception as error:
        raise ModelError(
            f"model.path={reference} cannot be fetched ({str(error).splitlines()[0]}). Check the name and the network; "
            "a private repository needs HF_TOKEN."
        ) from None
    return Path(folder)
