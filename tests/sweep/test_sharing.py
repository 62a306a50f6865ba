"""What the jobs of a sweep share, and what the terminal shows of them."""

import io
import threading

import pytest
from support import EXAMPLES, FEINT, QUICK, queries_of, summary

import gr_runner
from gr_runner.cli import main
from gr_runner.sweep import progress
from gr_runner.sweep.jobs import ORDER_FILE, SweepJob


def untimed(metrics):
    return {name: value for name, value in metrics.items() if "/seconds/" not in name}


@pytest.mark.parametrize("left_half", [FEINT, ["env=minigrid_lava"], [*QUICK[:1], *QUICK[2:4]]])
def test_jobs_that_differ_in_the_right_half_record_once_and_equal_runs_of_their_own(left_half, run, root, tmp_path):
    common = [*left_half, "rollout.episodes=2", "video.episodes=0", "recognizer=nearest_goal"]
    places = ["--config-dir", str(EXAMPLES), f"output_root={root}", f"hydra.sweep.dir={tmp_path}"]
    assert main(["-m", *common, "noise.jitter=0.02,0.03", "observe.sensor_noise=0,0.2", *places]) == 0
    shares = ["the same as in" in (tmp_path / f"{number}/log.txt").read_text() for number in range(4)]
    assert shares == [False, True, False, True] and not (tmp_path / ".recordings").exists()

    alone, shared = run(*common, "noise.jitter=0.03", "observe.sensor_noise=0.2", config_dir=EXAMPLES), tmp_path / "3"
    for path in (*alone.directory.glob("dataset/*"), *alone.directory.glob("figures/*")):
        assert path.read_bytes() == (shared / path.relative_to(alone.directory)).read_bytes(), path.name
    assert untimed(summary(shared)["metrics"]) == untimed(alone.metrics)
    assert summary(shared)["warnings"] == summary(alone.directory)["warnings"]
    assert queries_of(alone).equals(queries_of(gr_runner.Result(shared, "", {}, [], None, None, {})))


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("stream", [Terminal(), io.StringIO()])
def test_progress_counts_the_jobs_gives_the_time_left_and_tells_each_warning_once(stream, tmp_path, monkeypatch):
    jobs = [SweepJob(number, f"seed={number}", tmp_path / str(number)) for number in range(3)]
    for job in jobs:
        job.directory.mkdir()
        (job.directory / ORDER_FILE).touch()
        (job.directory / "log.txt").write_text("Training sac.\nWarning: It learns nothing.\n")
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    with progress.progress_of(jobs):
        threading.Event().wait(0.2)
        for job in jobs[:2]:
            job.withdraw()
    shown = stream.getvalue()
    assert "2 of 3 jobs, 00:0" in shown and " left" in shown and "? left" not in shown.rpartition("2 of 3")[2]
    assert shown.count("It learns nothing.") == 1 and "(job 0, seed=0)" in shown and "Training" not in shown
    assert ("\r" in shown) == stream.isatty()
