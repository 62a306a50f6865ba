"""What the jobs of a sweep share, and what the terminal shows of them."""

import pytest
from support import EXAMPLES, FEINT, QUICK, queries_of, summary, wait_for

import gr_runner
from gr_runner.cli.main import main
from gr_runner.experiments.sweeps.jobs import SweepJob
from gr_runner.experiments.sweeps.listing import showing_progress


def untimed(metrics):
    return {name: value for name, value in metrics.items() if "/seconds/" not in name}


@pytest.mark.parametrize("actor", [FEINT, [*QUICK[:1], *QUICK[2:4]]])
def test_jobs_that_differ_only_in_observer_or_recognizer_record_once_and_equal_runs_of_their_own(
    actor, run, root, tmp_path
):
    common = [*actor, "rollout.episodes=2", "video.episodes=0", "recognizer=nearest_goal"]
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


def test_each_warning_of_the_jobs_is_shown_once(tmp_path, capsys):
    jobs = [SweepJob(number, f"seed={number}", tmp_path / str(number)) for number in range(3)]
    with showing_progress(jobs):
        for job in jobs:
            job.directory.mkdir()
            (job.directory / "log.txt").write_text("Training sac.\nWarning: It learns nothing.\n")
    assert capsys.readouterr().err == "Warning: It learns nothing. (job 0, seed=0)\n"


def test_a_log_gets_a_line_when_jobs_have_ended(tmp_path, capsys):
    jobs = [SweepJob(number, "", tmp_path / str(number)) for number in range(3)]
    jobs[0].directory.mkdir()
    (jobs[0].directory / "job.json").touch()
    with showing_progress(jobs):
        assert wait_for(lambda: capsys.readouterr().err).startswith("2 of 3 jobs have ended, after 00:")
