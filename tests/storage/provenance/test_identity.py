"""What made a result: `skip_finished` runs a job again when any of it changes, and the report tells versions apart."""

import hashlib
import importlib
import json
import os
import shutil
import site
import subprocess
import sys

import pytest
from made_up_runs import reported, rows
from support import REPOSITORY

import gr_runner
from gr_runner.cli.main import main
from gr_runner.storage.user_code import is_outside_libraries
from gr_runner.tools.versions import code_version

RECOGNIZER = """
import functools
from pathlib import Path
import numpy as np

HERE = Path(__file__).parent

def read(name="sign" + ".txt"):  # The source does not name the file, so only the hook can know of it.
    return float(np.loadtxt(HERE / name))

cached = functools.cache(read)
{at_import}

class Mine:
    def __init__(self, table=None):
        self.table = table
        {in_constructor}

    def learn_domain(self, context, goals):
        self.domain = context.domain

    def adapt(self, context, goals):
        self.places = np.array([self.domain.goal_position(goal) for goal in goals])

    def score(self, observations):
        last = np.array([self.domain.position(view.states)[-1] for view in observations])
        return -np.linalg.norm(last[:, None] - self.places, axis=-1) * {sign}
"""
JOB = ["env=map", "env.map=hall.txt", "env.goals=[[6,0],[6,2]]", "noise=none", "rollout.episodes=2", "video.episodes=0"]
JOB += ["observe.modes=[prefix]", "observe.fractions=[0.9]", "recognizer=mine"]
ACCURACY = "recognition/accuracy/all"


class Study:
    def __init__(self, folder, root):
        self.folder, self.runs, self.count = folder / "study", folder / "runs", 0
        self.job = [*JOB, f"output_root={root}"]
        self.write("recognizer/mine.yaml", "name: mine\n_target_: own_method.Mine\n")
        self.write("hall.txt", ".......\nS......\n.......\n")
        self.write("sign.txt", "1")
        self.write_class()

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)
        self.restart()

    def write_class(self, sign="1", at_import="", in_constructor=""):
        self.write("own_method.py", RECOGNIZER.format(sign=sign, at_import=at_import, in_constructor=in_constructor))

    def restart(self):
        for module in ("own_method", "own_variant", "own_sibling"):
            sys.modules.pop(module, None)
        importlib.invalidate_caches()

    def run(self, *overrides):
        self.count += 1
        place = f"hydra.run.dir={self.runs / str(self.count)}"
        return gr_runner.run([*self.job, place, *overrides], self.folder)

    def runs_again(self, *overrides):
        return self.run("skip_finished=true", *overrides).directory.name == str(self.count)

    def means(self):
        found = rows(reported(self.runs) / "results.csv", metric=ACCURACY)
        return {row["group"]: (row["mean"], row["n"]) for row in found}


@pytest.fixture
def study(tmp_path, root, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    study = Study(tmp_path, root)
    yield study
    study.restart()


def stored(result, name="record.json"):
    return json.loads((result.directory / name).read_text())


def test_two_versions_of_a_class_are_two_rows_and_only_an_equal_run_is_a_repeat(study):
    study.run()
    study.write_class(sign="-1")
    for seed in (0, 1, 1):
        study.run(f"seed={seed}")
    assert study.means() == {"recognizer=mine (version 1)": (1, 1), "recognizer=mine (version 2)": (0, 2)}
    report = study.runs.with_name("runs-report")
    assert len(rows(report / "problems.csv", status="repeat")) == 1
    assert "differs from version 1 in own_method.py" in (report / "report.html").read_text()


READS = {
    "on import": {"at_import": "SIGN = read()", "sign": "SIGN"},
    "in the constructor": {"in_constructor": "self.sign = read()", "sign": "self.sign"},
    "in the first job of a process": {"sign": "cached()"},
    "through compiled code": {"sign": "float(__import__('pyarrow').OSFile(str(HERE / 'sign.txt')).read())"},
}


@pytest.mark.parametrize("when", READS)
def test_an_edit_to_a_file_that_the_class_opened_makes_a_new_version(study, when):
    study.write_class(**READS[when])
    study.run("seed=1")
    second = study.run()
    assert not study.runs_again() and "sign.txt" not in stored(second)["own_files"]
    study.write("sign.txt", "-1")
    assert study.runs_again()
    assert study.means() == {"recognizer=mine (version 1)": (1, 2), "recognizer=mine (version 2)": (0, 1)}


def test_a_log_is_no_input_and_opened_credentials_are_not_copied(study):
    study.write(".env", "KEY=hunter2")
    logs = "open(HERE / '.env').close(); open(HERE / table, 'a').write('A run.'); open(HERE / table).close()"
    study.write_class(in_constructor=logs)
    study.write("recognizer/mine.yaml", "name: mine\n_target_: own_method.Mine\ntable: log.txt\n")
    first = study.run()
    study.run("seed=1")
    assert not study.runs_again() and study.means() == {"all runs": (1, 2)}
    assert list(stored(first, "summary.json")["made_by"]["opened"]["recognizer"]) == [".env"]
    assert not any(b"hunter2" in path.read_bytes() for path in first.directory.rglob("*") if path.is_file())


def test_a_class_does_not_depend_on_the_file_of_another_with_the_same_base(study):
    study.write_class(sign="float((HERE / f'{type(self).__module__}.txt').read_text())")
    for module in ("own_variant", "own_sibling"):
        study.write(f"{module}.py", "import own_method\n\nclass Child(own_method.Mine): pass\n")
        study.write(f"{module}.txt", "1")
    variant, sibling = (f"recognizer._target_={module}.Child" for module in ("own_variant", "own_sibling"))
    study.run(variant)
    study.run(sibling)
    study.write("own_variant.txt", "-1")
    assert not study.runs_again(sibling) and study.runs_again(variant)


def test_a_job_does_not_depend_on_the_file_that_an_earlier_job_was_given(study):
    study.write("other.txt", "1")
    study.write_class(sign="cached(self.table)")
    for table in ("sign.txt", "other.txt"):
        study.run(f"recognizer.table={table}")
    study.write("sign.txt", "-1")
    assert not study.runs_again("recognizer.table=other.txt") and study.runs_again("recognizer.table=sign.txt")


@pytest.mark.parametrize(
    ("sign", "name", "text"),
    [
        ("np.prod([read(path) for path in HERE.glob('signs/*.txt')])", "signs/second.txt", "-1"),
        ("__import__('own_' + 'variant').SIGN", "own_variant.py", "SIGN = -1"),
        ("float(__import__('pyarrow').OSFile(str(HERE / 'signs' / 'first.txt')).read())", "signs/first.txt", "-1"),
        ("(read('tuned.txt') if (HERE / 'tuned.txt').exists() else 1)", "tuned.txt", "-1"),
    ],
)
def test_a_file_counts_if_it_is_listed_imported_by_name_named_in_parts_or_looked_for(study, sign, name, text):
    study.write("signs/first.txt", "1")
    study.write("own_variant.py", "SIGN = 1")
    study.write_class(sign=sign)
    study.run()
    assert not study.runs_again()
    study.write(name, text)
    assert study.run("skip_finished=true").metrics[ACCURACY] == 0


def test_listed_files_are_hashed_and_saved_for_any_recognizer(study):
    listed = ["recognizer=nearest_goal", "recognizer.files=[sign.txt,large.bin]"]
    with pytest.raises(gr_runner.UserError, match=r"recognizer\.files: there is no large\.bin"):
        study.run(*listed)
    study.write("large.bin", "0" * 10_000_001)
    first = study.run(*listed)
    assert (first.directory / "own_files/sign.txt").read_text() == "1"
    assert list(stored(first)["unsaved_files"]) == ["large.bin"] and not study.runs_again(*listed)
    study.write("large.bin", "1")
    assert study.runs_again(*listed)


def test_a_source_file_with_a_password_is_left_out_and_not_altered(study):
    study.write_class(at_import="SERVER = 'https://ana:hunter2@example.org'")
    result = study.run()
    digest = hashlib.sha256((study.folder / "own_method.py").read_bytes()).hexdigest()
    assert stored(result)["unsaved_files"] == {"own_method.py": digest}
    assert not (result.directory / "own_files/own_method.py").exists()


def test_an_upgrade_of_an_installed_recognizer_runs_the_job_again(study, tmp_path, monkeypatch):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    monkeypatch.setattr(site, "USER_SITE", str(packages))
    monkeypatch.syspath_prepend(packages)

    def install(sign):
        study.write_class(sign=sign)
        (study.folder / "own_method.py").replace(packages / "own_method.py")
        code_version.cache_clear()

    install("1")
    assert not is_outside_libraries(packages / "own_method.py") and study.runs_again() and not study.runs_again()
    install("-1")
    assert study.run("skip_finished=true").metrics[ACCURACY] == 0 and len(study.means()) == 2


def test_an_edited_map_is_a_new_version_and_a_moved_one_is_not(study):
    study.run()
    (study.folder / "hall.txt").rename(study.folder / "moved.txt")
    study.run("env.map=moved.txt", "seed=1")
    assert study.means() == {"all runs": (1, 2)}
    study.write("hall.txt", "........\nS.......\n........\n")
    study.run("seed=2")
    hall = study.folder / "hall.txt"
    sizes = {label: size for label, (_, size) in study.means().items()}
    assert sizes == {f"env.map={hall} (version 1)": 2, f"env.map={hall} (version 2)": 1}


def test_stored_episodes_carry_the_version_of_the_code_that_recorded_them(study, tmp_path):
    noise = "class Still:\n    def start(self, space, rng):\n        return lambda step, action, scores: action\n"
    study.write("noise/still.yaml", "name: still\n_target_: own_variant.Still\n")
    for seed in (0, 1):
        study.write("own_variant.py", f"{noise}# Version {seed}")
        study.run("noise=still", f"seed={seed}", f"hydra.run.dir={tmp_path / str(seed)}")
    study.job = study.job[-4:]
    for seed in (0, 1):
        study.run(f"data.path={tmp_path / str(seed)}")
    assert list(study.means()) == ["noise=still (version 1)", "noise=still (version 2)"]


@pytest.mark.slow
def test_a_sweeps_workers_record_the_files_that_its_next_check_compares(study, capsys):
    def jobs_to_run():
        sweep = ["-m", "seed=0,1,2", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "skip_finished=true"]
        assert main(["--config-dir", str(study.folder), *study.job, *sweep]) == 0
        return int(capsys.readouterr().out.partition("Sweep: ")[2].split()[0])

    study.write_class(sign="cached()")
    assert (jobs_to_run(), jobs_to_run()) == (3, 0)
    study.write("sign.txt", "-1")
    assert jobs_to_run() == 3


@pytest.mark.slow
def test_an_edit_to_gr_runner_itself_runs_the_job_again(study, tmp_path):
    for name in ("gr_runner", "conf"):
        shutil.copytree(REPOSITORY / name, tmp_path / "checkout" / name)

    def is_skipped():
        command = [sys.executable, "-m", "gr_runner", "--config-dir", study.folder, *study.job, "skip_finished=true"]
        done = subprocess.run(
            command, cwd=tmp_path / "checkout", env=os.environ, capture_output=True, text=True, check=True
        )
        return "already finished" in done.stdout

    assert (is_skipped(), is_skipped()) == (False, True)
    with (tmp_path / "checkout/gr_runner/errors.py").open("a") as source:
        source.write("# Edited.\n")
    assert not is_skipped()
