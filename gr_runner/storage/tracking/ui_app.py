"""The app that `gr-runner ui` serves: MLflow's own server, made to open on the latest runs in its training view.

MLflow keeps the choice of view in the browser, and a new browser gets the GenAI view, which shows none of our runs.
pyproject.toml registers this app with MLflow as an entry point.
"""

import os
from pathlib import Path

from mlflow.server import app as pages
from mlflow.server.fastapi_app import app

from gr_runner.storage.tracking.store import UI_EXPERIMENT_VARIABLE

__all__ = ["app"]

_DEFAULTS = """<script>
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";
if (!location.hash) location.hash = "#/experiments/%d/runs";
</script>"""


def _index() -> str:
    page = Path(pages.static_folder or "", "index.html").read_text(encoding="utf-8")
    return page.replace("<head>", "<head>" + _DEFAULTS % int(os.environ.get(UI_EXPERIMENT_VARIABLE, 0)), 1)


pages.view_functions["serve"] = _index
