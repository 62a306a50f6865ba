import getpass
import json
import os
import re
import shlex
import shutil
import sys
import zipfile

import pytest
from stable_baselines3 import PPO
from support import EXAMPLES, REPOSITORY, TESTS, cli, job_config, plan, refusal

import gr_runner
from gr_runner.cli.main import main
from gr_runner.errors import UserError
from gr_runner.experiments.cleaning.leftovers import Survey
from gr_runner.experiments.packing import config_folder
from gr_runner.storage.record import read_record
from gr_runner.storage.summary import Summary
from gr_runner.storage.tracking.store import Store

USER = "quokka"
SMALL = ["video.episodes=0", "observe.fractions=[0.5]", "observe.modes=[prefix]"]
EXPERIMENT = """\
# Kept in {project}
defaults: [override /env: map, override /recognizer: nearest_goal]
env: {{goals: [[9, 0], [4, 0]]}}
rollout: {{episodes: 1}}
output_root: {project}/outputs
hydra:
  mode: MULTIRUN
  sweeper: {{params: {{env.map: "maps/hall.txt,{project}/open.txt"}}}}
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def unpacked(bundle, folder):
    with zipfile.ZipFile(bundle) as archive:
        archive.extractall(folder)
    for name, content in contents(folder).items():
        assert not re.search(rf"{USER}|pytest-of|/tmp/", f"{name} {content}"), name
    return folder


def commands(folder):
    return [shlex.split(line)[1:] for line in re.findall("```sh\n(.*)\n", (folder / "README.md").read_text())]


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """A sweep over two maps, which are deleted after it, and whose folder is then moved."""
    project = tmp_path_factory.mktemp("home") / USER
    write(project / "maps/hall.txt", "S....#....\n..........\n")
    write(project / "open.txt", "S.........\n..........\n")
    write(project / "conf/experiment/main.yaml", EXPERIMENT.format(project=project))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project)
        assert main(["--config-dir", "conf", "experiment=main", "hydra.sweep.dir=sweep", *SMALL]) == 0
    moved = (project / "sweep").rename(project.with_name("sweep"))
    shutil.rmtree(project)
    return moved


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.setenv("LOGNAME", USER)
    monkeypatch.chdir(tmp_path)
    assert getpass.getuser() == USER


def test_a_sweeps_own_files_find_every_map(sweep):
    for job in ("0", "1"):
        record = read_record(sweep / job)
        for folder in (sweep, sweep / job):
            config = job_config(*record["overrides"], "seed=7", config_dir=folder / "own_files").values
            assert config["env"]["map_cells"] == record["config"]["env"]["map_cells"]
    assert "no such file" in refusal("env=map", "env.map=other/hall.txt", config_dir=sweep / "own_files")


def test_a_saved_name_never_stands_for_another_file(sweep, tmp_path):
    record, own = read_record(sweep / "0"), sweep / "own_files"
    write(tmp_path / "maps/hall.txt", "S....#....\n..........\n")
    assert job_config(*record["overrides"], config_dir=own).values["env"]["map"].startswith(str(own))
    write(tmp_path / "maps/hall.txt", "S.#.......\n..........\n")
    assert f"or {tmp_path}/maps/hall.txt for yours" in refusal(*record["overrides"], config_dir=own)
    mine = job_config("experiment=main", f"env.map={tmp_path}/maps/hall.txt", config_dir=own)
    assert mine.values["env"]["map"] == str(tmp_path / "maps/hall.txt")


def test_a_runs_inputs_go_to_mlflow_and_do_not_keep_it_from_being_cleaned(tmp_path):
    write(tmp_path / "hall.txt", "S...\n....\n")
    run = gr_runner.run(["env=map", "env.map=hall.txt", "env.goals=[[3,0],[0,1]]", "rollout.episodes=1", *SMALL])
    store = Store(tmp_path / "outputs", None)
    assert contents(store.download(run.mlflow_run_id, "") / "own_files") == contents(run.directory / "own_files") != {}
    killed = shutil.copytree(run.directory, run.directory.with_name("killed"))
    shutil.rmtree(killed / "dataset")
    Summary("killed").write(killed)
    assert [leftover.folder for leftover in Survey(store, days=7).deletable] == [killed]


def test_a_bundle_is_anonymous_has_the_results_and_reproduces(sweep, tmp_path):
    before, results = contents(sweep), gr_runner.load_results(sweep)
    bundle = results.pack("bundle.zip")
    assert main(["pack", str(sweep), "--out", "again.zip"]) == 0
    assert bundle.read_bytes() == (tmp_path / "again.zip").read_bytes()
    assert contents(sweep) == before

    folder = unpacked(bundle, tmp_path / "review")
    ids = [json.loads(text)["mlflow_run_id"] for name, text in before.items() if name.name == "summary.json"]
    assert not any(run_id.encode() in content for run_id in ids for content in contents(folder).values())
    theirs, ours = (
        each.queries.drop(columns=["folder", "env.map"]) for each in (gr_runner.load_results(folder), results)
    )
    assert theirs.equals(ours)
    assert main(["reproduce", str(folder)]) == 0
    os.chdir(folder)
    assert commands(folder)[-1][-1] == "seed=1"
    assert main([*commands(folder)[-1], "dry_run=true"]) == 0


def test_a_file_of_the_users_is_never_replaced(sweep, tmp_path):
    results = gr_runner.load_results(sweep)
    results.pack("bundle.zip")
    results.pack("bundle.zip").write_text("mine")
    with pytest.raises(UserError, match="would overwrite bundle"):
        results.pack("bundle.zip")
    assert (tmp_path / "bundle.zip").read_text() == "mine"


def test_the_first_format_opens_and_a_later_one_is_refused(tmp_path, capsys):
    folder = unpacked(TESTS / "fixtures/v4/bundle.zip", tmp_path / "review")
    assert main(["reproduce", str(folder)]) == 0
    (folder / "bundle.json").write_text('{"format_version": 2}')
    assert main(["reproduce", str(folder)]) == 1
    assert "Upgrade gr_runner" in capsys.readouterr().err


@pytest.mark.slow
def test_an_earlier_releases_run_is_packed_with_its_copy_of_the_tracks(tmp_path):
    folder = unpacked(gr_runner.load_results(TESTS / "fixtures/v3/tracks").pack("bundle.zip"), tmp_path / "review")
    assert main(["reproduce", str(folder)]) == 0


def test_a_run_of_the_first_release_is_packed_beside_a_later_search(tmp_path):
    shutil.copytree(TESTS / "fixtures/v2/search", "outputs/searches/a")
    folder = unpacked(gr_runner.load_results(TESTS / "fixtures/v1/scored").pack("bundle.zip"), tmp_path / "review")
    assert len(gr_runner.load_results(folder).runs) == 1 and not (folder / "tuning").exists()


def test_a_path_in_code_is_refused_with_its_line_until_it_is_hidden(tmp_path):
    code = (EXAMPLES / "heading.py").read_text() + f"# by {USER}\nNOTES = '/home/{USER}/notes'\n"
    write(tmp_path / "conf/signed_heading.py", code)
    write(tmp_path / "conf/recognizer/mine.yaml", "{name: mine, _target_: signed_heading.Heading, window: 3}")
    overrides = ["env=map", 'env.map="S...\n...."', "env.goals=[[3,0],[0,1]]", "recognizer=mine", "rollout.episodes=1"]
    results = gr_runner.load_results(gr_runner.run([*overrides, *SMALL], "conf").directory)
    with pytest.raises(UserError, match=rf"signed_heading.py, line {code.count(chr(10))}: /home/{USER}/notes"):
        results.pack("bundle.zip")
    assert not (tmp_path / "bundle.zip").exists()
    folder = unpacked(results.pack("bundle.zip", hide=[f"/home/{USER}"]), tmp_path / "review")
    assert (folder / "own_files/signed_heading.py").read_text().endswith("# XXX\nNOTES = 'XXX/notes'\n")


def test_saved_tracks_stand_in_for_their_table_only_under_the_same_settings(tmp_path):
    shutil.copytree(REPOSITORY / "examples/tracks", "data")
    overrides = ["data.path=data/tracks.csv", f"data.goals={tmp_path}/data/goals.csv", "env.map=data/hall.map", *SMALL]
    result = gr_runner.run([*overrides, "seed=5"])
    saved = result.directory / "own_files"
    assert len(list(saved.rglob("steps.parquet"))) == len(list(saved.rglob("goals.csv"))) == 1
    write(tmp_path / "data/tracks.csv", (tmp_path / "data/tracks.csv").read_text() + "\n")
    assert f"or {tmp_path}/data/tracks.csv for yours" in refusal(*overrides, config_dir=saved)
    shutil.rmtree("data")
    shutil.rmtree("outputs/imports")
    assert job_config(*overrides, config_dir=saved).values["seed"] == 0
    assert plan(*overrides, "seed=7", config_dir=saved).stored.digest == result.dataset_digest
    assert "give the table itself" in refusal(*overrides, "data.decimal=point", config_dir=saved)


TRACKS = ["data.path=tracks/tracks.csv", "data.goals={project}/tracks/goals.csv", "env.map=tracks/hall.map"]
LAVA = ["env=minigrid_lava", "rollout.episodes=1"]
POLE = ["env=gym", "env.id=CartPole-v1", "algorithm=ppo", "rollout.episodes=1"]
PDDL = [
    "env=pddl",
    "env.domain={project}/pddl/domain.pddl",
    "env.problem=pddl/problem.pddl",
    "env.goals=pddl/goals.txt",
]
CASES = {
    "tracks": [[*TRACKS, "recognizer=cost_difference"]],
    "own code": [["env=puck", "actor=feint", "recognizer=heading", "rollout.episodes=1", "recognizer.files=[rooms]"]],
    "a log": [["-m", "data.path=events/kitchen.csv", "data.folds=2", "recognizer=action_counts", "seed=0,1"]],
    "a ROS map": [["env=map", "env.map=lab.yaml", "env.goals=[[1,1],[6,4]]", "recognizer=nearest_goal"]],
    "planning": [[*PDDL, "recognizer=landmarks", "rollout.episodes=1"]],
    "a command on a run": [
        TRACKS,
        ["data.path=0", "recognizer=command", f"recognizer.command=[{sys.executable},outside/nearest_goal.py]"],
    ],
    "a Zoo entry": [[*POLE, "train.zoo_recipe={project}/ppo.yml:short"]],
    "a zip of SB3": [[*POLE, "model.path=pole.zip"]],
    "a model": [LAVA, [*LAVA, "model.path={project}/0", "recognizer=nearest_goal"]],
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_every_command_of_the_readme_works_for_another_user(case, tmp_path):
    project = shutil.copytree(REPOSITORY / "examples", tmp_path / USER)
    os.chdir(project)
    write(project / "lab.yaml", f"{{image: {project}/images/lab.pgm, resolution: 1, origin: [-0.5, -0.5, 0]}}")
    write(project / "ppo.yml", "short: {n_timesteps: 64, policy: MlpPolicy, n_steps: 64}")
    PPO("MlpPolicy", "CartPole-v1").save(project / "pole.zip")
    write(project / "images/lab.pgm", "P2 8 6 255 " + "254 " * 48)
    for number, words in enumerate(CASES[case]):
        typed = [word.format(project=project) for word in words]
        places = [f"hydra.run.dir={number}", f"hydra.sweep.dir={number}"]
        assert main([*typed, *SMALL, *places, "--config-dir", "extending"]) == 0
    folder = unpacked(gr_runner.load_results(str(number)).pack(tmp_path / "bundle.zip"), tmp_path / "review")
    os.chdir(folder)
    shutil.rmtree(project)
    stranger = {**os.environ, "HOME": str(tmp_path / "home"), "XDG_STATE_HOME": str(tmp_path / "state")}
    for words in commands(folder):
        status, output = cli(*words, env=stranger)
        assert status == 0, output


@pytest.mark.slow
def test_a_sweep_with_reused_and_failed_jobs_has_its_newest_experiment_and_every_jobs_code(tmp_path):
    code = (EXAMPLES / "heading.py").read_text() + "Heading.score = lambda *_: open(__file__ + '.absent')\n"
    write(tmp_path / "conf/failing_heading.py", code)
    write(tmp_path / "conf/recognizer/failing.yaml", "{name: failing, _target_: failing_heading.Heading, window: 3}")
    overrides = [
        "-m",
        "experiment=main",
        "env=minigrid_lava",
        "actor=planner",
        "skip_finished=true",
        *SMALL,
        "-cd=conf",
    ]
    for number, swept in enumerate(
        ["seed: 0, recognizer: nearest_goal", "seed: '0,1', recognizer: 'failing,nearest_goal'"]
    ):
        experiment = f"rollout: {{episodes: 1}}\nhydra: {{sweeper: {{params: {{{swept}}}}}}}\n"
        write(tmp_path / "conf/experiment/main.yaml", experiment)
        assert main([*overrides, f"hydra.sweep.dir={number}"]) == number
    folder = unpacked(gr_runner.load_results("1").pack("bundle.zip"), tmp_path / "review")
    for saved in (folder / "own_files", tmp_path / "1/own_files"):
        assert (saved / "experiment/main.yaml").read_text() == experiment
        assert (saved / "failing_heading.py").read_text() == code
    runs = gr_runner.load_results(folder).runs
    assert list(runs["status"]) == ["failed", "finished"] * 2
    assert "XXX" in runs["error"][0]
    assert "Read the code" in (folder / "README.md").read_text()


@pytest.mark.slow
def test_a_large_input_is_named_in_the_readme_and_can_be_supplied(tmp_path, monkeypatch):
    episodes = gr_runner.run(["env=minigrid_lava", "actor=planner", "rollout.episodes=1", *SMALL]).directory
    scored = gr_runner.run([f"data.path={episodes}", "recognizer=nearest_goal", "video.episodes=0"]).directory
    monkeypatch.setattr(config_folder, "LARGEST_SAVED_FILE", 100)
    folder = unpacked(gr_runner.load_results(scored).pack("bundle.zip"), tmp_path / "review")
    (place,) = json.loads((folder / "bundle.json").read_text())["missing"]
    assert f"`{place}`" in (folder / "README.md").read_text()
    assert main(["reproduce", str(folder)]) == 1
    shutil.copytree(episodes, folder / place)
    assert main(["reproduce", str(folder)]) == 0
