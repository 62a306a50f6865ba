import contextlib
import json
import signal

import pandas as pd
import pytest
from support import ENVIRONMENT, EXAMPLES, FEINT, QUICK, cli, client, plan, refusal, started, summary, wait_for

from gr_runner.cli.main import main
from gr_runner.experiments.sweeps.jobs import SweepJob
from gr_runner.experiments.sweeps.ordering import in_waves
from gr_runner.experiments.sweeps.parent import sweep_lock

MISHAP_IN_SEED_1 = "train.callbacks=[{_target_:plugins.Mishap,step:10,seed:1}]"


def jobs(folder):
    index = json.loads((folder / "sweep.json").read_text())["jobs"]
    return {job["name"]: summary(folder / job["directory"]) for job in index if not job["error"]}


@pytest.mark.slow
def test_launchers_give_identical_data_and_share_the_cache(tmp_path):
    digests = []
    for launcher in ("basic", "joblib", "submitit_local"):
        folder = tmp_path / launcher
        arguments = [
            *QUICK,
            "algorithm=sac,td3",
            "noise.jitter=0,0.1",
            f"output_root={folder}",
            f"hydra.sweep.dir={folder}/sweep",
        ]
        code, output = cli("-m", *arguments, f"hydra/launcher={launcher}")
        assert code == 0, output
        done = jobs(folder / "sweep")
        assert sorted(job["models"][0]["source"] for job in done.values()) == ["cache", "cache", "trained", "trained"]
        digests.append({name: job["dataset_digest"] for name, job in done.items()})
    assert digests[0] == digests[1] == digests[2] and len(set(digests[0].values())) == 4
    assert "algorithm=td3 noise.jitter=0.1" in digests[0]


def test_a_dry_run_lists_the_jobs_and_writes_nothing(tmp_path, capsys):
    assert (
        main(
            [
                "-m",
                "algorithm=sac,td3",
                "noise.jitter=0,0.01,0.1",
                "seed=0,1,2",
                "dry_run=true",
                f"output_root={tmp_path}/o",
            ]
        )
        == 0
    )
    assert "18 jobs; 6 models would be trained" in capsys.readouterr().out and not (tmp_path / "o").exists()
    assert main(["-m", "algorithm=sac,dqn", "dry_run=true", f"output_root={tmp_path}/o"]) == 1
    assert "does not fit the action space" in capsys.readouterr().out
    assert main(["-m", "sed=0,1"]) == 2


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("noise_study", 9),
        ("algorithm_comparison", 3),
        ("curiosity", 2),
        ("guidance", 3),
        pytest.param("paper_subset", 79, marks=pytest.mark.slow),
    ],
)
def test_the_named_experiments_are_valid(name, count, tmp_path, capsys):
    one_task = ["env.task=L1"] if name == "paper_subset" else []
    assert main([f"experiment={name}", "seed=1", *one_task, "dry_run=true", f"output_root={tmp_path}"]) == 0
    assert f"Dry run: {count} jobs" in capsys.readouterr().out


def test_a_key_that_no_job_knows_is_refused_without_going_through_the_sweep(capsys):
    assert main(["-m", "seed=range(50000)", "sed=1"]) == 2 and "Did you mean 'seed'" in capsys.readouterr().err


def test_paired_settings_skip_the_rest_of_the_grid(tmp_path, capsys):
    pairs = "pairs={grid:['env=minigrid_lava','algorithm=dqn'],maze:['algorithm=td3']}"
    assert main(["-m", pairs, "pair=grid,maze", "dry_run=true", f"output_root={tmp_path}"]) == 0
    output = capsys.readouterr().out
    assert "2 jobs" in output and "dqn on minigrid_lava" in output and "td3 on point_maze_obstacles" in output


@pytest.mark.parametrize(
    "typed",
    [
        "recognizer=nearest_goal",
        "recognizer._target_=plugins.Other",
        "rollout.episodes=3",
        "train.her={strategy:episode}",
        "train.her=null",
        "~rollout.episodes",
    ],
)
def test_a_key_that_contradicts_the_pair_is_refused(typed):
    pairs = "pairs={a:['env=minigrid_lava','recognizer=bayes','rollout.episodes=2','train.her.strategy=final']}"
    assert "pair=a sets" in refusal(pairs, "pair=a", typed)


def test_keys_that_agree_with_the_pair_or_add_to_it_are_taken(tmp_path, capsys):
    typed = ["experiment=paper", "pair=lava_bayes,lava_graql", "seed=0", "env.task=L2", "env=MINIGRID_LAVA"]
    typed += ["recognizer.seed=3", "dry_run=true", f"output_root={tmp_path}"]
    assert main(typed) == 0
    assert main([*typed, "recognizer=bayes"]) == 1
    assert "Job 1 (pair=lava_graql): pair=lava_graql sets recognizer=graql" in capsys.readouterr().out


def test_one_sound_job_among_many_refused_ones_is_run(tmp_path, capsys):
    episodes = ",".join(str(2 if number == 9 else 0) for number in range(20))
    arguments = ["-m", *FEINT, f"rollout.episodes={episodes}", "video.episodes=0", "--config-dir", str(EXAMPLES)]
    assert main([*arguments, f"output_root={tmp_path}"]) == 1
    assert "1 of 20 jobs finished" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("visible", [None, "3"])
def test_local_submitit_jobs_see_the_gpus_that_the_sweep_sees(visible, root, tmp_path):
    (tmp_path / "gpus.py").write_text(
        "import os\ndef tell(env):\n    print('GPUs:', os.environ.get('CUDA_VISIBLE_DEVICES'))\n    return env\n"
    )
    environment = {name: value for name, value in ENVIRONMENT.items() if name != "CUDA_VISIBLE_DEVICES"}
    arguments = ["-m", "env=minigrid_lava", "actor=planner", "env.wrappers=[gpus.tell]", "video.episodes=0"]
    arguments += ["hydra/launcher=submitit_local", f"output_root={root}", f"hydra.sweep.dir={tmp_path}/sweep"]
    environment |= {"CUDA_VISIBLE_DEVICES": visible} if visible else {}
    code, output = cli(*arguments, "--config-dir", tmp_path, env=environment)
    assert code == 0 and f"GPUs: {visible}\n" in (tmp_path / "sweep/0/log.txt").read_text(), output


def test_a_sweep_is_a_parent_run_and_failures_do_not_stop_it(root, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MISHAP", "exit")
    arguments = [
        "-m",
        *QUICK,
        MISHAP_IN_SEED_1,
        "seed=0,1,2",
        "noise.jitter=0.5,7",
        f"output_root={root}",
        f"hydra.sweep.dir={tmp_path}",
    ]
    assert main(arguments) == 1
    output = capsys.readouterr().out
    assert (
        "2 of 6 jobs finished" in output
        and "noise.jitter=7: should be less than or equal to 1" in output
        and "SystemExit: 3" in output
    )

    store, parent_id = client(root), json.loads((tmp_path / "sweep.json").read_text())["mlflow_run_id"]
    parent = store.get_run(parent_id)
    children = store.search_runs([parent.info.experiment_id], f"tags.mlflow.parentRunId = '{parent_id}'")
    assert {run.info.run_name: run.info.status for run in children} == {
        f"{seed} jitter=0.5 seed={seed}": status for seed, status in enumerate(("FINISHED", "FAILED", "FINISHED"))
    }
    returns = [run.data.metrics["rollout/mean_return"] for run in children if run.info.status == "FINISHED"]
    assert parent.data.metrics["rollout/mean_return/mean"] == pytest.approx(sum(returns) / 2)
    assert parent.data.metrics["rollout/mean_return/low"] <= min(returns)
    assert "report/report.html" in {item.path for item in store.list_artifacts(parent_id, "report")}


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_a_killed_worker_loses_only_its_own_job(launcher, root, tmp_path):
    arguments = [
        *QUICK,
        MISHAP_IN_SEED_1,
        "seed=1,0,2",
        f"output_root={root}",
        f"hydra.sweep.dir={tmp_path}",
        f"hydra/launcher={launcher}",
    ]
    code, output = cli("-m", *arguments, env={**ENVIRONMENT, "MISHAP": "SIGKILL"})
    done = jobs(tmp_path)
    assert code == 1 and {name: job["status"] for name, job in done.items()} == {
        "seed=1": "killed",
        "seed=0": "finished",
        "seed=2": "finished",
    }, output
    assert client(root).get_run(done["seed=1"]["mlflow_run_id"]).info.status == "KILLED"


@pytest.mark.slow
def test_after_a_kill_the_same_command_does_only_what_is_left(tmp_path, capsys):
    arguments = ["-m", *QUICK, MISHAP_IN_SEED_1, "seed=0,1,2", "skip_finished=true", f"output_root={tmp_path}"]
    assert cli(*arguments, env={**ENVIRONMENT, "MISHAP": "SIGKILL"})[0] == -signal.SIGKILL
    assert main(arguments) == 0
    assert (
        "2 jobs to run, 1 finished already" in (output := capsys.readouterr().out) and "3 of 3 jobs finished" in output
    )
    statuses = [run.info.status for run in client(tmp_path).search_runs(["1"])]
    assert sorted(statuses) == ["FINISHED"] * 4 + ["KILLED"] * 2


def test_jobs_that_train_go_first_and_their_followers_last(tmp_path):
    swept = [
        SweepJob(n, "", tmp_path, missing_models=dict.fromkeys(keys, ""))
        for n, keys in enumerate(["a", "a", "", "b", "ab", "bc"])
    ]
    assert [[job.number for job in wave] for wave in in_waves(swept)] == [[0, 3, 5, 2], [1, 4]]


def test_a_job_starts_at_once_if_it_has_an_actor_to_train_and_only_then(tmp_path):
    swept = [
        SweepJob(n, "", tmp_path, missing_models=dict.fromkeys(keys, ""), actor_keys=[keys[0]])
        for n, keys in enumerate(["ar", "br", "as"])
    ]
    assert [[job.number for job in wave] for wave in in_waves(swept)] == [[0, 1], [2]]


@pytest.mark.parametrize("launcher", ["basic", pytest.param("joblib", marks=pytest.mark.slow)])
def test_a_worker_goes_on_to_other_jobs_while_a_model_is_being_trained(launcher, tmp_path):
    common = ["env=minigrid_lava", "env.goals=[[4,3]]", "rollout.episodes=1", "video.episodes=0"]
    common += [f"output_root={tmp_path}", "train.timesteps=600", "rollout.require_success=false"]
    held, folder = plan(*common, "train.seed=77"), tmp_path / "sweep"
    swept = ["train.seed=77,0", "seed=0,1,2", f"hydra.sweep.dir={folder}", f"hydra/launcher={launcher}"]
    swept += ["hydra.launcher.n_jobs=2"] * (launcher == "joblib")
    with contextlib.ExitStack() as outer:
        with held.cache._lock(held.actor_keys[0]):
            process = outer.enter_context(started("-m", *common, *swept))
            wait_for(lambda: (folder / "5/summary.json").exists() and summary(folder / "5")["status"] == "finished")
        assert process.wait(120) == 0
    assert [job["models"][0]["source"] for job in jobs(folder).values()].count("trained") == 2
    assert not list(folder.glob("*/.earlier"))
    assert "train.seed" in json.loads((folder / "5/record.json").read_text())["stated"]


def test_slurm_is_refused_with_sqlite(tmp_path, capsys):
    assert main(["-m", "seed=0,1", "hydra/launcher=submitit_slurm", f"output_root={tmp_path}"]) == 2
    assert "SQLite is unsafe across nodes" in capsys.readouterr().err


@pytest.mark.slow
def test_200_cached_jobs_lose_none_and_leak_nothing(tmp_path):
    import psutil

    samples = {}
    arguments = [
        *QUICK,
        "train.seed=0",
        "seed=range(200)",
        f"output_root={tmp_path}",
        f"hydra.sweep.dir={tmp_path}/sweep",
    ]
    with started("-m", *arguments) as process:
        for number in (30, 195):
            wait_for((tmp_path / f"sweep/{number}/summary.json").exists)
            watched = psutil.Process(process.pid)
            samples[number] = watched.memory_info().rss, min(watched.num_fds() for _ in range(1000))
        process.stdout.read()
        assert process.wait() == 0
    assert [job["status"] for job in jobs(tmp_path / "sweep").values()] == ["finished"] * 200
    assert len(client(tmp_path).search_runs(["1"], "attributes.status = 'FINISHED'")) == 201
    (memory, files), (later_memory, later_files) = samples.values()
    print(f"memory {memory / 1e6:.0f} -> {later_memory / 1e6:.0f} MB, open files {files} -> {later_files}")
    assert later_memory < 1.03 * memory and later_files <= files + 3


def test_a_pair_may_have_any_name(tmp_path, capsys):
    names = ["bruit-é", "SAC (HER)", "0.10", "'a,b'", "it's"]
    (tmp_path / "experiment").mkdir()
    lines = "".join(f"  {name}: [seed={seed}]\n" for seed, name in enumerate(names))
    (tmp_path / "experiment/named.yaml").write_text(f"pairs:\n{lines}", encoding="utf-8")
    common = ["experiment=named", "dry_run=true", "--config-dir", str(tmp_path), f"output_root={tmp_path}"]
    assert main(["-m", "pair=all", *common]) == 0
    assert "5 jobs; 5 models" in (output := capsys.readouterr().out) and "pair=SAC (HER)" in output
    for seed, name in enumerate(names):
        assert plan("experiment=named", f"pair={name}", config_dir=tmp_path).settings.seed == seed


def test_a_folder_serves_one_sweep_at_a_time_and_its_report_covers_only_that_one(root, tmp_path, capsys):
    common = ["-m", *FEINT, "rollout.episodes=1", "video.episodes=0", "--config-dir", str(EXAMPLES)]
    common += [f"output_root={root}", f"hydra.sweep.dir={tmp_path}"]
    assert main([*common, "seed=0,1,2"]) == 0
    with sweep_lock(tmp_path):
        assert main([*common, "seed=5"]) == 2 and "Another sweep is running" in capsys.readouterr().err
    assert len(jobs(tmp_path)) == 3

    assert main([*common, "seed=7"]) == 0 and main(["report", str(tmp_path), "--out", str(tmp_path / "again")]) == 0
    for report in ("report", "again"):
        assert pd.read_csv(tmp_path / report / "runs.csv")["seed"].tolist() == [7]
    assert pd.read_csv(tmp_path / "again/problems.csv")["status"].tolist() == ["left out"] * 2
    assert summary(tmp_path / "0/.earlier/1")["name"] == "seed=0"


@pytest.mark.parametrize("launcher", ["joblib", pytest.param("submitit_local", marks=pytest.mark.slow)])
def test_no_worker_outlives_a_killed_sweep(launcher, root, tmp_path):
    import psutil

    endless = [*QUICK, "train.timesteps=1e8", "train.stop_at_success=null", "seed=0,1", f"hydra/launcher={launcher}"]
    with started("-m", *endless, f"output_root={tmp_path}", f"hydra.sweep.dir={tmp_path}/sweep") as process:
        wait_for(lambda: list(tmp_path.glob("models/.*.partial")))
        descendants = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        wait_for(lambda: all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in descendants), 30)
    assert len(descendants) >= 2 and "killed" in [
        summary(path.parent)["status"] for path in tmp_path.glob("sweep/*/summary.json")
    ]


def test_the_table_of_jobs_gives_the_return_of_a_job_that_rejected_no_attempt(tmp_path, capsys):
    (tmp_path / "hall.txt").write_text("S....\n.....\n")
    job = ["env=map", f"env.map={tmp_path}/hall.txt", "env.goals=[[4,0]]", "noise=none", "video.episodes=0"]
    assert main(["-m", *job, "rollout.episodes=1", f"output_root={tmp_path}/out"]) == 0
    (row,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("0 "))
    assert row.split()[-2:] == ["1.00", "-4.00"]
