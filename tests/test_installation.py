import os
import subprocess
import sys

import pytest
from support import REPOSITORY, SMOKE, cli

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_from_any_folder(source, tmp_path):
    """Into a folder of its own, ahead of the checkout on the path. The dependencies are this environment's."""
    if source == "wheel":
        subprocess.run(
            [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, REPOSITORY],
            check=True,
            capture_output=True,
        )
    requirement = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{REPOSITORY.as_uri()}"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path / "site", requirement],
        check=True,
    )
    (elsewhere := tmp_path / "elsewhere").mkdir()
    options = {
        "command": [tmp_path / "site/bin/gr-runner"],
        "cwd": elsewhere,
        "env": {**os.environ, "PYTHONPATH": str(tmp_path / "site")},
    }
    assert f"{tmp_path}/site/gr_runner/conf" in cli("--info", "searchpath", **options)[1]
    code, output = cli("-m", SMOKE, "seed=0", **options)
    assert code == 0 and list(elsewhere.glob("outputs/sweeps/*/report/report.html")), output
