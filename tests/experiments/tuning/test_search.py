"""Whole searches. Most run their trials in this process, which spares each the imports."""

import json
import os
import shlex
import shutil
import signal

import psutil
import pytest
from support import ENVIRONMENT, cli, client, job_config, refusal, started, summary, wait_for
from walks import PLACES, walks

import gr_runner
from gr_runner.cli.main import main
from gr_runner.config.composing.composer import Composer
from gr_runner.experiments.runs.plan import make_plan
from gr_runner.experiments.tuning.lookup import searches_behind
from gr_runner.experiments.tuning.search import Search, SearchOptions
from gr_runner.experiments.tuning.trial import read_trials

ROOM = ["env=map", 'env.map="S....\n.....\n....."', "env.goals=[[4,0],[0,2]]", "rollout.episodes=2"]
ROOM += ["observe.fractions=[1]", "observe.modes=[prefix]"]
KNOB = [*ROOM, "recognizer.name=knob", "recognizer._target_=tuning_plugins.Knob"]
TABLE = ["env=minigrid_lava", "env.goals=[[4,3]]", "env.max_steps=20", "rollout.episodes=2", "train.timesteps=600"]
TABLE += ["train.episode_steps=20", "train.eval={every:60,episodes:1,max_steps:10}"]
RATE = "algorithm.params.learning_rate"


def tune(root, *arguments):
    return main(["tune", f"output_root={root}", "--workers=0", *arguments])


def trials_in(root):
    (folder,) = root.glob("searches/*")
    return folder, read_trials(folder)


def children_in(root, folder):
    mlflow, parent = client(root), json.loads((folder / "search.json").read_text())["mlflow_run_id"]
    experiment = mlflow.get_run(parent).info.experiment_id
    return mlflow.get_run(parent), mlflow.search_runs([experiment], f"tags.`mlflow.parentRunId` = '{parent}'")


def printed_job(output):
    command = shlex.split(output.partition("Run it with:")[2])
    assert command[:2] == ["gr-runner", "--config-dir"]
    return job_config(*command[3:], config_dir=os.path.abspath(command[2])), command[3:]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (TABLE, "No key is searched"),
        ([*TABLE, "algorithm.params.gama=interval(0.5,1)"], "Did you mean 'gamma'"),
        ([*TABLE, "trian.timesteps=10,20"], "Did you mean 'train'"),
        ([f"{RATE}=interval(1,1)"], "interval is empty"),
        ([f"{RATE}=interval(0.2,0.1)"], "interval is empty"),
        ([f"{RATE}=tag(log,interval(0,1))"], "must lie above 0"),
        ([f"{RATE}=tag(lin,interval(0,1))"], "the only tag is log"),
        ([f"{RATE}=choice(1,1)"], "must give from 2"),
        ([f"{RATE}=range(0,1,0)"], "must give from 2"),
        ([f"{RATE}=range(3,1)"], "must give from 2"),
        ([f"{RATE}=interval(1)"], "cannot be read"),
        (["algorithm=choice(ppo,sacc)"], "Did you mean 'sac'"),
        (["seed=0,1"], "lucky draw"),
        (["noise.jitter=0,1"], "no key of the agent"),
        ([f"{RATE}=0.1,0.2", "recognizer.agents=1,2"], "or the recognizer's"),
        ([f"{RATE}=0.1,0.2", "hydra/launcher=joblib"], "--workers"),
        ([f"{RATE}=0.1,0.2", "experiment=algorithm_comparison"], "as in algorithm=ppo"),
        ([f"{RATE}=0.1,0.2", "noise.jitter=interval(0,1)"], "no key of the agent"),
        ([f"{RATE}=0.1,0.2", "--trials=0"], "from 1 to"),
        ([*TABLE, "train.n_envs=interval(1,3)"], "int(interval(LOW,HIGH))"),
        ([*TABLE, "train.her.n_sampled_goal=2,8"], "no effect without HER"),
        ([*TABLE, f"{RATE}=0.1,0.2", "curiosity.task_weight=2"], "curiosity.task_weight has no effect"),
        ([*ROOM, f"{RATE}=0.1,0.2"], "no effect with actor=planner"),
        ([*ROOM, "recognizer=neighbours", "recognizer.agent.train.timesteps=10,20"], "trains no agents"),
        ([*TABLE, f"{RATE}=0.1,0.2", "--metric=rollout/sucess_rate"], "Check its spelling"),
        ([*TABLE, f"{RATE}=0.1,0.2", "--metric=rollout/mean_length"], "--direction"),
        ([*KNOB, "recognizer.knob=1,2", "--metric=rollout/mean_return"], "cannot change rollout/mean_return"),
    ],
)
def test_a_mistake_is_refused_before_any_work(arguments, message, tmp_path, capsys):
    assert tune(tmp_path / "out", *arguments) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_metric_that_no_run_has_stops_the_search_after_one_run(tmp_path, capsys):
    assert tune(tmp_path, *KNOB, "recognizer.knob=1,3", "--seeds=2", "--metric=recognition/accuracy/al") == 1
    assert "Did you mean 'recognition/accuracy/all'" in capsys.readouterr().err
    assert len(list(tmp_path.glob("searches/*/*/seed-*"))) == 1


def test_a_metric_that_needs_a_success_fails_only_the_trials_without_one(tmp_path):
    arguments = [*TABLE, "train.timesteps=2", f"{RATE}=0.1,0.2", "--seeds=1", "--trials=2"]
    assert tune(tmp_path, *arguments, "--metric=model/steps_to_90") == 1
    assert ["did not succeed" in trial.reason for trial in trials_in(tmp_path)[1]] == [True, True]


def test_a_key_need_only_act_in_some_combinations(tmp_path):
    searched = ["train.stop_at_success=null,0.9", "train.eval.patience=2"]
    assert tune(tmp_path, *TABLE, *searched, "dry_run=true") == 0
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_agents_are_pruned_and_a_search_in_parts_on_cached_models_is_the_same(tmp_path):
    arguments = [*TABLE, f"{RATE}=interval(0.01,1)", "algorithm.params.gamma=choice(0,0.9,7)"]
    assert tune(tmp_path, *arguments, "--seeds=1", "--trials=12") == 0
    folder, trials = trials_in(tmp_path)
    assert trials[0].values == {} and {trial.state for trial in trials} == {"finished", "pruned", "failed"}
    assert all((trial.state == "failed") == (trial.values.get("algorithm.params.gamma") == "7") for trial in trials)
    assert not list(tmp_path.glob("models/.*.partial"))

    parent, children = children_in(tmp_path, folder)
    statuses = {"finished": "FINISHED", "pruned": "KILLED"}
    assert {run.info.run_name: run.info.status for run in children} == {
        f"trial {trial.number}: {trial.label}": statuses[trial.state] for trial in trials if trial.state != "failed"
    }
    best = min(trial.value for trial in trials if trial.value)
    assert (parent.info.status, parent.data.metrics["tune/best"]) == ("FINISHED", best)
    pruned = next(trial for trial in trials if trial.state == "pruned")
    assert summary(folder / str(pruned.number) / "seed-0")["error"] == pruned.reason and len(pruned.stages) < 10
    episodes = gr_runner.load_dataset(folder / "0" / "seed-0").episodes
    assert trials[0].value == sum(row["length"] if row["success"] else 20 for row in episodes) / 2

    # Again in two parts, with the pruned trial's model trained whole and cached.
    search = Search(Composer(), [*arguments, f"output_root={tmp_path}"], SearchOptions(seeds=1))
    cached = make_plan(search.conditions[0].job(pruned.values))
    cached.cache.obtain(cached.all_specs())
    for trial in trials[pruned.number - 1 :]:
        shutil.rmtree(trial.folder(folder))
    for count in (pruned.number, pruned.number + 1):
        assert tune(tmp_path, *arguments, "--seeds=1", f"--trials={count}") == 0
    assert read_trials(folder) == trials[: pruned.number + 1]
    assert children_in(tmp_path, folder)[0].info.run_id == parent.info.run_id


def test_the_best_values_are_used_by_the_printed_command_and_a_failure_is_alone(tmp_path, capsys):
    own = tmp_path / "my config"
    (own / "experiment").mkdir(parents=True)
    (own / "experiment" / "mine.yaml").write_text("defaults:\n  - override /noise: epsilon\nnoise: {epsilon: 0.5}\n")
    fixed = ["experiment=mine", *KNOB, "seed=5"]
    assert tune(tmp_path, *fixed, "recognizer.knob=choice(-1,3)", "--config-dir", str(own), "--seeds=2") == 0
    output, (folder, trials) = capsys.readouterr().out, trials_in(tmp_path)
    assert {trial.label: trial.value for trial in trials} == {"defaults": 0.5, "knob=3": 1, "knob=-1": None}
    assert "the knob came off" in output and "Every combination has been tried" in output
    job, overrides = printed_job(output)
    assert job.values == job_config(*fixed, "recognizer.knob=3", f"output_root={tmp_path}", config_dir=own).values
    assert overrides == [f"experiment=tuned_{folder.name}", f"output_root={tmp_path}", "seed=5"]

    tuned = own / "experiment" / f"tuned_{folder.name}.yaml"
    tuned.write_text("# Edited by hand.\n")
    assert tune(tmp_path, *fixed, "recognizer.knob=choice(-1,3)", "--config-dir", str(own), "--seeds=2") == 1
    assert tuned.read_text() == "# Edited by hand.\n"

    # No run can have a trial's seed, or score its episodes.
    seeds = {gr_runner.load_dataset(run).observer.seed for run in folder.glob("0/seed-*")}
    assert len(seeds) == 2
    for seed in seeds:
        assert "should be less than" in refusal(*ROOM, f"seed={seed}", "train.seed=0")
    assert "no run may score them" in refusal(f"data.path={folder}/0/seed-0", "seed=0", "recognizer=nearest_goal")
    assert main(["reproduce", str(folder / "0" / "seed-1")]) == 0
    assert main(["report", str(tmp_path), "--out", str(tmp_path / "report")]) == 1


def test_stored_tracks_are_tuned_on_data_train_alone(tmp_path, capsys):
    scored, training = (gr_runner.write_dataset(tmp_path / f"{n}", walks([3] * 3, n, 3), PLACES) for n in range(2))
    arguments = [f"data.path={scored.folder}", "recognizer=neighbours", "recognizer.voters=1,5", "--trials=2"]
    for further in ([], ["data.folds=2"]):
        assert tune(tmp_path, *arguments, *further) == 2
        assert "may not look at data.path" in capsys.readouterr().err
    assert tune(tmp_path, *arguments, f"data.train={scored.folder}") == 2
    assert "would know the answer" in capsys.readouterr().err

    assert tune(tmp_path, *arguments, f"data.train={training.folder}") == 0
    runs = list(trials_in(tmp_path)[0].glob("*/seed-0"))
    assert [summary(run)["dataset_digest"] for run in runs] == [training.digest] * 2
    assert all(str(scored.folder) not in (run / "config.yaml").read_text() for run in runs)
    assert printed_job(capsys.readouterr().out)[0].values["data"]["path"] == str(scored.folder)

    folder, trials = trials_in(tmp_path)
    (best,) = json.loads((folder / "search.json").read_text())["best_trials"]
    typed = [*arguments[:2], *trials[best].overrides, f"output_root={tmp_path}", "video.episodes=0"]
    other = gr_runner.write_dataset(tmp_path / "other", walks([3] * 3, 2, 3), PLACES)
    later = [gr_runner.run([*typed, f"data.train={each.folder}"]).directory for each in (training, other)]
    assert [searches_behind([run]) for run in later] == [[folder], []]


def test_a_stored_run_is_tuned_on_new_episodes_like_its_own(tmp_path):
    stored = gr_runner.run([*ROOM, "noise=epsilon", "noise.epsilon=0.5", "video.episodes=0", f"output_root={tmp_path}"])
    searched = "recognizer=nearest_goal,cost_difference"
    assert tune(tmp_path, f"data.path={stored.directory}", searched, "--trials=1") == 0
    folder, (trial,) = trials_in(tmp_path)
    old, new = map(gr_runner.load_dataset, (stored.directory, folder / "0" / "seed-0"))
    assert trial.values and trial.state == "finished"
    assert all(old.manifest[key] == new.manifest[key] for key in ("environment", "noise", "actor", "goals"))
    assert not {row["reset_seed"] for row in old.episodes} & {row["reset_seed"] for row in new.episodes}


def test_a_search_counts_the_paths_that_the_later_run_repeats_and_needs_a_new_one(tmp_path, capsys):
    corridor = [*KNOB, 'env.map="..S..\n#####"', "env.goals=[[0,0],[4,0]]", "recognizer.knob=1,3", "dry_run=true"]
    assert tune(tmp_path, *corridor, "noise=none") == 2
    assert "4 of the trials' 4 episodes" in capsys.readouterr().err
    assert tune(tmp_path, *corridor, "noise=none", "observe.sensor_noise=0.3") == 0

    noisy = [*corridor, "noise=epsilon", "noise.epsilon=0.4", "rollout.episodes=10", f"output_root={tmp_path}"]
    assert tune(tmp_path, *noisy, "dry_run=false", "--trials=1") == 0
    later = gr_runner.run([override for override in noisy if not override.startswith(("recognizer", "dry_run"))])
    trials, scored = (
        [episode.states["observation"].tobytes() for episode in gr_runner.load_dataset(folder)]
        for folder in (trials_in(tmp_path)[0] / "0" / "seed-0", later.directory)
    )
    repeated = sum(path in scored for path in trials)
    assert 0 < repeated < 20 and f"{repeated} of the trials' 20 episodes" in capsys.readouterr().err


def test_a_recognizer_is_judged_on_partial_views():
    search = Search(Composer(), [*KNOB, "observe.fractions=[0.5,1]", "recognizer.knob=1,3"], SearchOptions())
    assert search.objective.metric == "recognition/accuracy/partial"


def test_trials_from_before_an_edit_to_a_file_that_they_read_are_not_continued(tmp_path, capsys):
    own = tmp_path / "own"
    own.mkdir()
    (own / "bias.txt").write_text("0")
    (own / "biased_knob.py").write_text(
        "import pathlib, tuning_plugins\n"
        "class Biased(tuning_plugins.Knob):\n"
        "    def score(self, views):\n"
        "        return super().score(views) + float(pathlib.Path(__file__).with_name('bias.txt').read_text())\n"
    )
    arguments = [*KNOB, "recognizer._target_=biased_knob.Biased", "recognizer.knob=1,3", "--config-dir", str(own)]
    assert tune(tmp_path, *arguments, "--trials=1") == 0
    (own / "bias.txt").write_text("1")
    assert tune(tmp_path, *arguments, "--trials=2") == 2
    assert "bias.txt has changed" in capsys.readouterr().err


def test_an_edit_or_another_seed_starts_another_search(tmp_path):
    def folder(*overrides, **options):
        return Search(Composer(), [*TABLE, f"{RATE}=0.1,0.2", *overrides], SearchOptions(**options)).directory

    assert folder() == folder(f"{RATE}=choice(0.2,0.1)", "tracking.run_name=again")
    others = [folder("seed=1"), folder(f"{RATE}=0.1,0.3"), folder("rollout.episodes=3"), folder(seeds=2)]
    assert len({folder(), *others}) == 5


def test_an_edit_to_any_of_the_searched_recognizers_starts_another_search(tmp_path):
    def folder(**knobs):
        for name, knob in knobs.items():
            text = f"name: {name}\n_target_: tuning_plugins.Knob\nknob: {knob}\n"
            (tmp_path / "recognizer" / f"{name}.yaml").write_text(text)
        return Search(Composer.of(tmp_path), [*ROOM, "recognizer=a,b"], SearchOptions()).directory

    (tmp_path / "recognizer").mkdir()
    assert len({folder(a=1, b=1), folder(a=1, b=1), folder(a=2, b=1), folder(a=1, b=2)}) == 3


@pytest.mark.slow
def test_a_diverging_trial_fails_alone(tmp_path):
    tiny = ["env=gym", "env.id=Pendulum-v1", "env.max_steps=10", "algorithm=ppo", "train.timesteps=64"]
    tiny += ["algorithm.params={n_steps:16,batch_size:16,max_grad_norm:1e30}", "rollout.episodes=1"]
    assert tune(tmp_path, *tiny, f"{RATE}=0.001,1e30", "--seeds=1") == 0
    outcomes = {trial.label: (trial.state, "diverged" in str(trial.reason)) for trial in trials_in(tmp_path)[1]}
    assert outcomes.pop("learning_rate=1e+30") == ("failed", True)
    assert list(outcomes.values()) == [("finished", False)] * 2


@pytest.mark.parametrize("how", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.slow)])
def test_a_killed_search_goes_on_and_counts_each_trial_once(how, tmp_path):
    arguments, sign = [*KNOB, "recognizer.knob=1,3"], tmp_path / "hanging"
    hanging = {**ENVIRONMENT, "KNOB_HANGS": "3", "KNOB_SIGN": str(sign)}
    with started("tune", *arguments, f"output_root={tmp_path}", env=hanging) as process:
        worker = psutil.Process(int(wait_for(lambda: sign.exists() and sign.read_text())))
        assert tune(tmp_path, *arguments) == 2  # It is running already.
        process.send_signal(how)
        wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
        assert "Traceback" not in process.stdout.read()
    folder, before = trials_in(tmp_path)
    assert (before[-1].label, before[-1].state) == ("knob=3", "pending")

    gr_runner.run([*KNOB, "video.episodes=0", f"output_root={tmp_path}"])  # It marks the dead search in MLflow.
    assert tune(tmp_path, *arguments) == 0
    after = read_trials(folder)
    assert after[: len(before) - 1] == before[:-1] and after[len(before) - 1].value == 1
    parent, children = children_in(tmp_path, folder)
    assert sorted(run.info.status for run in children) == ["FINISHED"] * 3 + ["KILLED"]
    history = client(tmp_path).get_metric_history(parent.info.run_id, "tune/value")
    assert (parent.info.status, sorted(point.step for point in history)) == ("FINISHED", [0, 1, 2])
    assert not {"gr_runner.error", "mlflow.note.content"} & parent.data.tags.keys()


@pytest.mark.slow
def test_workers_run_side_by_side_and_a_crash_fails_only_its_trial(tmp_path):
    arguments = ["tune", *KNOB, "recognizer.knob=range(1,5)", f"output_root={tmp_path}", "--workers=2"]
    code, output = cli(*arguments, env={**ENVIRONMENT, "KNOB_CRASHES": "2"})
    folder, trials = trials_in(tmp_path)
    assert code == 0 and "died twice" in output
    values = {trial.label: trial.value for trial in trials}
    assert values == {"defaults": 0.5, "knob=1": 0.5, "knob=2": None, "knob=3": 1, "knob=4": 0.5}
    assert summary(folder / "0" / "seed-0")["process"] != summary(folder / "1" / "seed-0")["process"]
    assert "RUNNING" not in {run.info.status for run in children_in(tmp_path, folder)[1]}
