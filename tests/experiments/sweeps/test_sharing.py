"""What the jobs of a sweep share, and what the terminal shows of them."""

import pytest
from support import EXAMPLES, FEINT, QUICK, plan, queries_of, summary, wait_for

import gr_runner
from gr_runner.cli.main import main
from gr_runner.experiments.runs.sharing import preparation_key
from gr_runner.experiments.sweeps.jobs import SweepJob
from gr_runner.experiments.sweeps.listing import showing_progress
from gr_runner.experiments.sweeps.ordering import JobQueue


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


PLANNED_ON_LAVA = ["env=minigrid_lava", "actor=planner", "rollout.episodes=2", "video.episodes=0"]


def shares_of(folder, jobs):
    return ["prepared by an earlier job" in (folder / f"{number}/log.txt").read_text() for number in range(jobs)]


@pytest.mark.parametrize(
    "recognizer",
    [
        ["recognizer=neighbours", "recognizer.episodes=4"],
        pytest.param(["recognizer=lstm", "recognizer.episodes=4", "recognizer.updates=5"], marks=pytest.mark.slow),
        pytest.param(["recognizer=bayes"], marks=pytest.mark.slow),
        pytest.param(["recognizer=graql"], marks=pytest.mark.slow),
        pytest.param(["recognizer=graml", "recognizer.pairs=500", "recognizer.base_goals=3"], marks=pytest.mark.slow),
    ],
    ids=lambda overrides: overrides[0],
)
def test_jobs_that_tell_a_recognizer_the_same_prepare_it_once_and_equal_runs_of_their_own(
    recognizer, run, root, tmp_path
):
    common = [*recognizer, *PLANNED_ON_LAVA, "recognizer.seed=0"]
    places = [f"output_root={root}", f"hydra.sweep.dir={tmp_path}"]
    assert main(["-m", *common, "seed=1,2", "assume.outliers=0,0.1", *places]) == 0
    assert shares_of(tmp_path, 4) == [False, False, True, True]

    alone, first, shared = run(*common, "assume.outliers=0.1", "seed=2"), summary(tmp_path / "1"), tmp_path / "3"
    assert queries_of(alone).equals(queries_of(gr_runner.Result(shared, "", {}, [], None, None, {})))
    assert untimed(summary(shared)["metrics"]) == untimed(alone.metrics)
    models = summary(shared)["recognizer_models"]
    assert models == [{**model, "source": "cache"} for model in first["recognizer_models"]]
    assert summary(shared)["metrics"]["recognition/seconds/adapt"] == first["metrics"]["recognition/seconds/adapt"]


def key_of(*overrides):
    checked = plan(*PLANNED_ON_LAVA, "recognizer=neighbours", "recognizer.seed=0", *overrides)
    return preparation_key(checked, checked.recognition)


@pytest.mark.slow
def test_a_recognizer_is_shared_only_where_nothing_that_it_is_told_differs():
    changes = ["recognizer.seed=1", "recognizer.voters=5", "env.task=L2", "env.max_steps=50", "noise.warmup_steps=1"]
    changes += ["observe.modes=[prefix]", "observe.outliers=0.1", "assume.prior=[1,2,3]", "rollout.max_attempts=7"]
    keys = [key_of(), *map(key_of, changes)]
    assert None not in keys and len(set(keys)) == len(keys)
    assert key_of("seed=5", "rollout.episodes=3") == keys[0]
    assert key_of("data.folds=2") is None and key_of("recognizer=inverse_planning") is None


def test_a_worker_goes_on_with_the_jobs_that_can_share_its_recognizer(tmp_path):
    keys = ["a", None, "b", "a", None, "b", "a"]
    jobs = [SweepJob(number, "", tmp_path / str(number), preparation=key) for number, key in enumerate(keys)]
    for job in jobs:
        job.directory.mkdir()
        (job.directory / "job.json").touch()
    queue, order = JobQueue(jobs, tmp_path, tmp_path), []

    def run(directory):
        order.append(int(directory.name))
        (directory / "job.json").unlink()

    for job in jobs:
        queue.work_until_taken(job.directory, run)
    assert order == [0, 3, 6, 1, 2, 5, 4]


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
