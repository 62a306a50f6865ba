"""A run records the code that it came from, and notices an edit to the user's own."""

import hashlib
import json
import shutil
import subprocess
import sys

import pytest
from support import EXAMPLES, FEINT, REPOSITORY, client

from gr_runner.storage.provenance.checkouts import git_state
from gr_runner.storage.provenance.own_sources import own_sources


@pytest.fixture
def study(tmp_path, monkeypatch):
    """The example folder as a user's own. Its modules are imported afresh, as they would be in a new process."""
    folder = shutil.copytree(EXAMPLES, tmp_path / "study", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path != str(EXAMPLES)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    earlier = forget_modules()
    yield folder
    forget_modules()
    sys.modules.update(earlier)


def forget_modules():
    return {path.stem: sys.modules.pop(path.stem) for path in EXAMPLES.glob("*.py") if path.stem in sys.modules}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    forget_modules()


def test_a_run_keeps_both_commits_and_a_copy_of_the_users_files(study, run, root):
    git = ["git", "-C", study, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *command], check=True)
    result = run(*FEINT, "recognizer=heading", "observe.modes=[suffix]", config_dir=study)
    record = json.loads((result.directory / "record.json").read_text())
    names = ["actor/feint.yaml", "env/puck.yaml", "mode/suffix.yaml", "recipe/puck/sac.yaml", "recognizer/heading.yaml"]
    assert set(record["own_files"]) == {*names, "feint.py", "heading.py", "puck.py", "suffix.py"}
    for name, digest in record["own_files"].items():
        assert (result.directory / "own_files" / name).read_bytes() == (study / name).read_bytes()
        assert hashlib.sha256((study / name).read_bytes()).hexdigest() == digest
    tags = client(root).get_run(result.mlflow_run_id).data.tags
    assert tags["user.git.commit"] == record["git"]["commit"] == git_state(study)["commit"]
    assert tags.get("gr_runner.commit") == git_state(REPOSITORY).get("commit") != tags["user.git.commit"]


def test_after_an_edit_a_job_has_not_finished(study, run):
    overrides = [*FEINT, "recognizer=heading", "skip_finished=true", "recognizer.window=4"]
    first = run(*overrides, config_dir=study)
    edit(study / "vote.py", "0.1", "0.2")
    assert run(*overrides, config_dir=study).directory == first.directory
    edit(study / "heading.py", "return np.array(scores)", "return -np.array(scores)")
    assert run(*overrides, config_dir=study).metrics["recognition/accuracy/prefix/100"] == 0


def test_own_code_is_followed_through_its_imports_and_no_further(tmp_path, monkeypatch, capsys):
    files = {
        "worlds/__init__.py": "",
        "worlds/ice.py": "import numpy\nfrom . import physics\n\ndef late():\n    from constants import G\n",
        "worlds/physics.py": "ENTRY = 'engine:Engine'\n",
        "worlds/unused.py": "",
        "constants.py": "G = 1\n",
        "engine.py": "",
    }
    (tmp_path / "worlds").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    config = {"id": "worlds.ice:Ice-v0", "others": ["numpy.linalg.norm", "gr_runner.envs.parking.Parking", "no.such"]}
    assert {source.name for source in own_sources(config)} == set(files) - {"worlds/unused.py"}

    monkeypatch.setitem(sys.modules, "constants", __import__("constants"))
    before = own_sources(["constants.G"])
    (tmp_path / "constants.py").write_text("G = 2\n")
    assert own_sources(["constants.G"]) == before and "its old code still runs" in capsys.readouterr().err
