"""What is stored is whole, or says that it is not."""

import json
import math
import os
import shutil
import signal
import subprocess
import sys

import pandas as pd
import pytest
from support import ENVIRONMENT, EXAMPLES, FEINT, TESTS, cli, summary

import gr_runner
from gr_runner.cli.main import main
from gr_runner.tools.files import write_json


def zero_some(path):
    content = bytearray(path.read_bytes())
    start = next(at for at in range(len(content) // 3, len(content)) if all(content[at : at + 4]))
    content[start : start + 16] = bytes(16)
    path.write_bytes(content)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("damage", [zero_some, lambda path: path.write_bytes(path.read_bytes()[:100]), os.remove])
def test_a_damaged_dataset_is_never_read(version, damage, feints, tmp_path, capsys):
    folder = shutil.copytree(TESTS / "fixtures/v1/sweep/0" if version == 1 else feints.directory, tmp_path / "run")
    assert len(gr_runner.load_dataset(folder)) > 1
    damage(folder / "dataset/steps.parquet")
    assert main(["export", str(folder), "--format", "csv", "--out", str(tmp_path / "csv")]) == 1
    assert "Restore it" in capsys.readouterr().err and not list(tmp_path.glob("csv/*"))


@pytest.mark.parametrize("name", ["dataset/steps.parquet", "recognition/queries.parquet"])
def test_a_damaged_run_has_not_finished(name, run, capsys):
    overrides = [*FEINT, "recognizer=nearest_goal", "skip_finished=true", f"actor.steps={len(name)}"]
    first = run(*overrides, config_dir=EXAMPLES)
    assert run(*overrides, config_dir=EXAMPLES).directory == first.directory
    zero_some(first.directory / name)
    assert run(*overrides, config_dir=EXAMPLES).directory != first.directory and "run again" in capsys.readouterr().err


def test_a_report_lists_a_damaged_run_and_leaves_nothing_of_an_earlier_report(smoke, tmp_path):
    old, out = shutil.copytree(TESTS / "fixtures/v1/scored", tmp_path / "old"), tmp_path / "out"
    assert main(["report", str(old), str(smoke.directory), "--out", str(out)]) == 0 and (out / "accuracy.pdf").exists()
    (out / "notes.tex").touch()
    (old / "recognition/queries.parquet").write_bytes(b"PAR1")
    assert main(["report", str(old), str(smoke.directory), "--out", str(out)]) == 0
    assert pd.read_csv(out / "problems.csv")["status"].tolist() == ["unreadable"]
    assert {path.stem for path in out.glob("*.tex")} == {"results", "interquartile_means", "notes"}
    assert not (out / "accuracy.pdf").exists()


def test_json_is_always_valid(tmp_path):
    write_json(tmp_path / "a.json", {"NaN": [math.nan, math.inf, -math.inf], "text": 'a "NaN" Infinity'})
    content = json.loads((tmp_path / "a.json").read_text(), parse_constant=pytest.fail)
    assert content == {"NaN": [None, math.inf, -math.inf], "text": 'a "NaN" Infinity'}


def test_a_job_killed_before_it_reached_mlflow_does_not_stay_running(run, root, tmp_path):
    dies = "import os, gr_runner.experiments.runs.job as j, gr_runner.cli.main as c; "
    dies += "j.MlflowRun = lambda *_: os.abort(); c.main()"
    arguments = [*FEINT, "--config-dir", EXAMPLES, f"output_root={root}", f"hydra.run.dir={tmp_path}"]
    assert cli(*arguments, command=[sys.executable, "-c", dies], env=ENVIRONMENT)[0] == -signal.SIGABRT
    run(*FEINT, "rollout.episodes=1", config_dir=EXAMPLES)
    assert summary(tmp_path)["status"] == "killed"


@pytest.mark.slow
@pytest.mark.parametrize("mode", [[], ["-m"]])
def test_a_full_disk_is_named_in_one_message(mode, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        arguments = [*FEINT, "rollout.episodes=500", "--config-dir", EXAMPLES, f"output_root={tmp_path}"]
        code, output = cli(*mode, *arguments, f"hydra.run.dir={disk}/0", f"hydra.sweep.dir={disk}")
        assert code == 1 and "The disk is full" in output and "Traceback" not in output, output
        assert summary(disk / "0")["status"] == "failed" and "disk is full" in summary(disk / "0")["error"]
    finally:
        subprocess.run(["umount", disk], check=True)
