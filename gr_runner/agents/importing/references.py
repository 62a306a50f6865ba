"""From whatever names a model (a path, a run folder, `runs:/ID`, `hf://...`) to its files on this machine."""

from pathlib import Path

from gr_runner.agents.importing.layouts import ModelChoice, ModelFiles, find
from gr_runner.agents.importing.remote import fetch_from_hub
from gr_runner.errors import ModelError
from gr_runner.storage.summary import Summary
from gr_runner.storage.tracking.store import Store
from gr_runner.types import Goal, goal_label, goal_of


def model_files(reference: str, choice: ModelChoice, store: Store) -> ModelFiles:
    if reference.startswith("hf://"):
        path = fetch_from_hub(reference)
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
    moved = (parent / "models" / models[0]["key"] for parent in folder.parents)
    return next((path for path in moved if path.is_dir()), Path(models[0]["path"]))
