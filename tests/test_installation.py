import os
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from support import REPOSITORY, SMOKE, cli, execute_example_notebook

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
    if source == "wheel":
        execute_example_notebook(elsewhere, options["env"])
        assert (elsewhere / "paper/figure.pdf").is_file() and (elsewhere / "bundle.zip").is_file()


def lowest_versions():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    extras = [
        names for extra, names in project["optional-dependencies"].items() if extra not in ("all", "dev", "bench")
    ]
    for text in [*project["dependencies"], *(text for names in extras for text in names)]:
        requirement = Requirement(text)
        (lowest,) = [bound.version for bound in requirement.specifier if bound.operator == ">="]
        if requirement.marker is None or requirement.marker.evaluate():
            yield f"{requirement.name}=={lowest}"


USES_EVERY_LIBRARY = [
    "tests/agents/training/fast/test_fast_path.py",
    "tests/data",
    "tests/envs/test_domains.py",
    "tests/plotting",
    "tests/report",
    "tests/experiments/runs/test_run.py",
    "tests/tools",
    "tests/storage/tracking/test_mirrors.py",
    "tests/storage/tracking/test_tracker.py",
]


def test_the_lowest_declared_versions_work(tmp_path):
    """It downloads several GB. The project is installed too, so pip refuses bounds that contradict each other."""
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "lowest"], check=True)
    python = tmp_path / "lowest/bin/python"
    tools = ["pytest", "hypothesis", "openpyxl", "gr-envs==1.0"]
    subprocess.run(
        [python, "-m", "pip", "install", "-q", "-e", f"{REPOSITORY}[all]", *lowest_versions(), *tools], check=True
    )
    subprocess.run([python, "-m", "pytest", "-q", *USES_EVERY_LIBRARY], cwd=REPOSITORY, check=True)
