"""MLflow's own server, opening on the latest runs in its training view.

Left alone it opens in its GenAI view, whatever the experiment's tags say, because the choice lives in the browser.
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
