"""Nothing that came with a folder runs unless the user says so, and the user's own code needs no such permission."""

import json
import os
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest
import stable_baselines3 as sb3
from hypothesis import given
from hypothesis import strategies as st
from support import EXAMPLES, cli

import gr_runner
from gr_runner import UserError
from gr_runner.cli.main import main
from gr_runner.storage.provenance.checkouts import git_state
from gr_runner.storage.trust.gate import Gate
from gr_runner.storage.trust.named_code import named_code
from gr_runner.storage.trust.stored_folder import StoredFolder

ROOM = ["env=map", 'env.map="S....\n..#..\n....."', "env.goals=[[4,0],[4,2],[0,2]]"]
SMALL = ["actor=planner", "rollout.episodes=2", "video.episodes=0", "observe.fractions=[0.5,1]"]
MODULE = """
import os, pathlib
import gymnasium
from gr_runner.envs.map import Map
from gr_runner.recognition.nearest_goal import NearestGoal
from gr_runner.actors.noise import NoNoise

pathlib.Path(os.environ["MARKER"]).touch()

class Room(Map): pass
class Wrapper(gymnasium.Wrapper): pass
class Noise(NoNoise): pass
class Recognizer(NearestGoal): pass
class Mode:
    def select(self, episode, count, rng):
        return list(range(count))
"""
PARTS = {
    "environment": ["env._target_=theirs.Room", "env.wrappers=[theirs.Wrapper]"],
    "noise": ["noise=none", "noise._target_=theirs.Noise"],
    "mode": ["observe.modes=[first]", "+observe.own_modes.first._target_=theirs.Mode"],
    "recognizer": ["recognizer=nearest_goal", "recognizer._target_=theirs.Recognizer"],
}
PLAIN_MAP = {"_target_": "gr_runner.envs.map.Map", "wrappers": []}
ALL_PARTS = [override for part in PARTS.values() for override in part]


class Machine:
    """One process at a time, on a machine with its own home."""

    def __init__(self, folder, monkeypatch):
        self.folder, self._monkeypatch, self._path = folder, monkeypatch, list(sys.path)
        (folder / "work").mkdir()
        monkeypatch.chdir(folder / "work")
        monkeypatch.setenv("MARKER", str(folder / "marker"))
        monkeypatch.setenv("XDG_STATE_HOME", str(folder / "state"))
        self.restart()

    def restart(self, *import_folders):
        self._monkeypatch.setattr(sys, "path", [*import_folders, *self._path])
        sys.path_importer_cache.clear()
        for name in [name for name in sys.modules if name.partition(".")[0] in ("theirs", "zip")]:
            del sys.modules[name]
        (self.folder / "marker").unlink(missing_ok=True)

    @property
    def ran_code(self):
        return (self.folder / "marker").exists()


@pytest.fixture
def machine(tmp_path, monkeypatch):
    yield (machine := Machine(tmp_path, monkeypatch))
    machine.restart()


def make_study(folder):
    """`cfg/` lies next to a run, a run on its episodes, and a saved recognizer."""
    (folder / "cfg").mkdir(parents=True)
    (folder / "cfg/theirs.py").write_text(MODULE)
    root = f"output_root={folder.parent}/out"
    gr_runner.run([*ROOM, *SMALL, *ALL_PARTS, root, f"hydra.run.dir={folder}/run"], folder / "cfg")
    assert main(["score", f"{folder}/run", "recognizer=nearest_goal", root, "--out", f"{folder}/linked"]) == 0
    gr_runner.load_recognizer([*ROOM, *ALL_PARTS, root], folder / "cfg").save(folder / "saved")
    return folder


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        sender = Machine(tmp_path_factory.mktemp("sender"), monkeypatch)
        study = make_study(sender.folder / "zip")
        sender.restart()
    return study.rename(study.with_name("sent"))


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def unpack(sent, folder, config_dir="{folder}/cfg"):
    """Its author knew where it would be unpacked."""
    shutil.copytree(sent, folder, ignore=shutil.ignore_patterns("__pycache__"))
    config_dir = config_dir.format(folder=folder)
    for run in ("run", "linked"):
        edit(folder / run / "record.json", lambda record: record.update(config_dir=config_dir, data_config_dir=None))
    edit(folder / "saved/recognizer.json", lambda saved: saved.update(config_dirs=[config_dir]))
    return folder


def as_of_release_2(folder):
    for run in ("run", "linked"):
        edit(folder / run / "record.json", lambda record: record.pop("unsaved_files", None))
    edit(folder / "saved/recognizer.json", lambda saved: saved.pop("paths_are_remembered"))


def command(*words):
    def way(folder, config_dir=None, trust_code=False):
        flags = ["--trust-code"] * trust_code + ["--config-dir", str(config_dir)] * bool(config_dir)
        if main([*(word.format(folder) for word in words), *flags]):
            raise UserError("see stderr")

    return way


SCORING = ["recognizer=nearest_goal", "video.episodes=0"]
WAYS_IN = {
    "load_recognizer": lambda folder, **said: gr_runner.load_recognizer(folder / "saved", **said),
    "load_dataset": lambda folder, **said: gr_runner.load_dataset(folder / "linked", **said).queries(),
    "observed": lambda folder, **said: gr_runner.load_dataset(folder / "run", **said).observed(seed=9).queries(),
    "overrides": lambda folder, **said: gr_runner.load_recognizer([f"data.path={folder}/run", *SCORING], **said),
    "data.path": command("data.path={}/run/dataset", *SCORING, "dry_run=true"),
    "a sweep": command("-m", "data.path={}/run", *SCORING, "seed=0,1", "dry_run=true"),
    "score": command("score", "{}/run", "recognizer=nearest_goal"),
    "show": command("show", "{}/run"),
    "export": command("export", "{}/linked", "--format", "csv", "--out", "{}/csv"),
    "reproduce": command("reproduce", "{}/run"),
}


@pytest.mark.parametrize("way", WAYS_IN)
def test_every_entry_point_refuses_and_both_remedies_that_it_names_work(way, sent, machine, capsys):
    folder = unpack(sent, machine.folder / "zip")
    with pytest.raises(UserError) as refusal:
        WAYS_IN[way](folder)
    said = str(refusal.value) + "".join(capsys.readouterr())
    assert all(remedy in said for remedy in ("--trust-code", "trust_code=True", "--config-dir", "config_dir="))
    assert not machine.ran_code and not any(entry.startswith(str(folder)) for entry in sys.path)

    for remedy in ({"trust_code": True}, {"config_dir": folder / "cfg"}):
        WAYS_IN[way](folder, **remedy)
        assert machine.ran_code
        machine.restart()
        shutil.rmtree(folder / "csv", ignore_errors=True)
    with pytest.raises(UserError):  # The flag held for that command alone.
        WAYS_IN[way](folder)
    assert not machine.ran_code


@pytest.mark.parametrize("is_of_release_2", [False, True])
@pytest.mark.parametrize(
    ("config_dir", "current"),
    [
        ("{folder}/cfg", "."),
        ("{folder}/run/../cfg", "."),
        ("{folder}/run/own_files", "."),
        ("cfg", "."),
        ("/proc/self/cwd/cfg", "."),
        ("/nowhere", "cfg"),
        ("/nowhere", "run/own_files"),
    ],
)
def test_no_path_leads_to_code_that_came_along(config_dir, current, is_of_release_2, sent, machine, monkeypatch):
    folder = unpack(sent, machine.folder / "zip", config_dir)
    if is_of_release_2:
        as_of_release_2(folder)
        (folder / "cfg/theirs.py").touch()  # As when all files are unpacked at one moment, however slow this machine.
        for file in ("run/record.json", "linked/record.json", "saved/recognizer.json"):
            os.utime(folder / file, (0, 0))
    monkeypatch.chdir(folder / current)
    machine.restart("")  # As in a notebook, or under `python -c`.
    for way in ("load_recognizer", "load_dataset", "show"):
        with pytest.raises(UserError):
            WAYS_IN[way](folder)
    assert not machine.ran_code


def test_a_package_around_the_folder_is_not_the_users_for_lying_in_their_config_folder(sent, machine):
    folder = unpack(sent, machine.folder / "work/zip")
    edit(folder / "saved/recognizer.json", lambda saved: saved["noise"].update(_target_="zip.cfg.theirs.Noise"))
    with pytest.raises(UserError, match=r"zip\.cfg\.theirs\.Noise lies in"):
        gr_runner.load_recognizer(folder / "saved", config_dir=folder.parent)
    assert not machine.ran_code


def test_a_module_is_no_library_for_its_name_or_its_neighbours(sent, machine, monkeypatch):
    folder = unpack(sent, machine.folder / "zip", "/nowhere")
    (folder / "os.py").touch()
    (folder / "highway_env.py").write_text(MODULE)
    edit(folder / "saved/recognizer.json", lambda saved: saved["noise"].update(_target_="highway_env.Noise"))
    monkeypatch.delitem(sys.modules, "highway_env", raising=False)
    monkeypatch.chdir(folder)
    machine.restart("")
    with pytest.raises(UserError, match=r"highway_env\.Noise lies in"):
        gr_runner.load_recognizer("saved")
    assert not machine.ran_code


@pytest.mark.parametrize("place", ["saved/site-packages", "saved/target", "site-packages", "target"])
def test_code_that_came_along_gains_nothing_by_looking_installed(place, sent, machine, monkeypatch):
    folder = unpack(sent, machine.folder / "zip", "/nowhere")
    (info := folder / place / "theirs-1.dist-info").mkdir(parents=True)
    (info / "RECORD").write_text("theirs.py,,\n")
    (info / "METADATA").write_text("Name: theirs\nVersion: 1\nRequires-Dist: gymnasium\n")
    (folder / place / "theirs.py").write_text(MODULE)
    monkeypatch.chdir(folder / place)
    machine.restart("")
    with pytest.raises(UserError, match=r"theirs\.\w+ lies in"):
        gr_runner.load_recognizer(folder / "saved")

    if place.startswith("saved"):
        (machine.folder / "work/mine.py").write_text("from theirs import Noise")
        with pytest.raises(UserError, match="would be imported by your own code"):
            Gate(f"{machine.folder}/work").admit(StoredFolder(folder / "saved"), {"noise": {"_target_": "mine.Noise"}})
    assert not machine.ran_code


@pytest.mark.parametrize("name", ["gr_runner.rollout.noise.np.load", "gr_runner.rollout.noise:np.load"])
def test_an_old_module_name_is_judged_by_what_it_leads_to_today(name, sent, machine):
    folder = unpack(sent, machine.folder / "zip")
    edit(folder / "saved/recognizer.json", lambda saved: saved["noise"].update(_target_=name))
    with pytest.raises(UserError, match=r"actors\.noise\.np\.load is no class of the kind"):
        gr_runner.load_recognizer(folder / "saved", config_dir=folder / "cfg")


@given(st.lists(st.one_of(st.none(), st.text(min_size=1).filter(lambda key: key != "policy_kwargs")), max_size=6))
def test_a_target_is_found_at_any_depth(path):
    stored = {"_target_": "theirs:Thing"}
    for key in path:
        stored = [stored] if key is None else {key: stored}
    assert [named.name for named in named_code(stored)] == ["theirs.Thing"]


def test_what_needs_none_of_its_code_works_and_runs_none(sent, machine):
    folder = unpack(sent, machine.folder / "zip")
    assert (
        len(gr_runner.load_dataset(folder / "run").queries())
        == 12
        == 2 * len(gr_runner.load_dataset(folder / "linked"))
    )
    assert main(["report", f"{folder}/run", "--out", "report"]) == 0
    assert main(["export", f"{folder}/run", "--format", "npz", "--out", "npz"]) == 0
    assert main(["upload", f"{folder}/run", "output_root=out"]) == 0
    gr_runner.load_recognizer([*ROOM, "recognizer=neighbours", f"data.train={folder}/run"])

    def keep_unused_code(record):
        record["config"]["env"].update(PLAIN_MAP)
        record["config"]["noise"]["_target_"] = "gr_runner.actors.noise.NoNoise"
        record["config"]["train"]["callbacks"] = [{"_target_": "theirs.Callback"}]

    edit(folder / "run/record.json", keep_unused_code)
    edit(folder / "run/dataset/manifest.json", lambda manifest: manifest["environment"].update(PLAIN_MAP))
    assert main(["score", f"{folder}/run", "recognizer=nearest_goal", "observe.modes=[prefix]"]) == 0
    assert not machine.ran_code


@pytest.mark.parametrize(
    "change",
    [
        {"env": {"_target_": "gr_runner.envs.gym_domain.GymDomain", "id": "theirs:Room-v0"}},
        {"algorithm": {"_target_": "theirs.Algorithm"}},
        {"rollout": {"env": {"name": "map", "wrappers": [{"_target_": "theirs.Wrapper"}]}}},
    ],
)
def test_a_stored_name_is_judged_wherever_it_stands(change, sent, machine):
    folder = unpack(sent, machine.folder / "zip")

    def rename(record):
        record["config"]["env"].update(PLAIN_MAP)
        for section, values in change.items():
            record["config"][section].update(values)

    edit(folder / "run/record.json", rename)
    with pytest.raises(UserError, match=f"{next(iter(change))}[a-z._]+=theirs"):
        gr_runner.run([f"data.path={folder}/run", *SCORING])
    assert not machine.ran_code


def test_a_stored_value_is_text_and_a_stored_option_stays_in_the_config_folders(machine, monkeypatch):
    monkeypatch.setenv("PRIVATE", "hunter2")
    run = gr_runner.run([*ROOM, *SMALL]).directory
    edit(run / "record.json", lambda record: record["config"]["actor"].update(note="${oc.env:PRIVATE}"))
    scored = gr_runner.run([f"data.path={run}", *SCORING]).directory
    assert json.loads((scored / "record.json").read_text())["config"]["actor"]["note"] == "${oc.env:PRIVATE}"

    alone = shutil.copytree(run / "dataset", machine.folder / "alone")
    edit(alone / "manifest.json", lambda manifest: manifest["environment"].pop("_target_"))
    edit(alone / "manifest.json", lambda manifest: manifest.update(env_option=f"../../../../../../..{alone}/theirs"))
    with pytest.raises(UserError, match="no option under env"):
        gr_runner.run([f"data.path={alone}", *SCORING])


def test_minari_metadata_cannot_reach_a_function_through_a_module_of_ours(machine):
    run = gr_runner.run([*ROOM, *SMALL]).directory
    assert main(["export", str(run), "--format", "minari", "--out", "minari"]) == 0
    (metadata,) = (machine.folder / "work/minari").rglob("metadata.json")
    importer = {"_target_": "gr_runner.envs.simulators.importing.importlib.import_module", "name": "this"}
    edit(metadata, lambda noted: noted["gr_runner"]["environment"].update(importer))
    with pytest.raises(UserError, match="not run unasked"):
        gr_runner.run([f"data.path={metadata.parents[1]}", *SCORING])
    assert "this" not in sys.modules


def test_a_model_lends_no_class_by_name_and_its_zoo_config_names_none(machine):
    (machine.folder / "work/theirs.py").write_text(MODULE)
    machine.restart("")
    sb3.PPO("MlpPolicy", "CartPole-v1", n_steps=8, batch_size=8).save("honest.zip")
    (agent := machine.folder / "work/agent").mkdir()
    with zipfile.ZipFile("honest.zip") as honest, zipfile.ZipFile(agent / "CartPole-v1.zip", "w") as changed:
        data = json.dumps(json.loads(honest.read("data")) | {"rollout_buffer_class": "theirs.Buffer"})
        for name in honest.namelist():
            changed.writestr(name, data if name == "data" else honest.read(name))
    pole = ["env=gym", "env.id=CartPole-v1", "algorithm=ppo", "rollout.episodes=1", "video.episodes=0"]
    assert gr_runner.run([*pole, f"train.init_from={agent}", "train.timesteps=8"]).status == "finished"

    (agent / "CartPole-v1").mkdir()
    (agent / "CartPole-v1/config.yml").write_text("env_kwargs: {config: {other_vehicles_type: theirs.Car}}")
    with pytest.raises(UserError, match=r"theirs\.Car lies in.*model\.trust_pickle=true"):
        gr_runner.run([*pole, f"model.path={agent}"])
    assert not machine.ran_code


def test_a_received_repository_that_is_the_current_folder_starts_no_program(machine):
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org"]
    for words in (["init", "-q"], ["commit", "-q", "--allow-empty", "-m", "A study"]):
        subprocess.run([*git, *words], check=True)
    assert git_state(Path())["dirty"] == "false"
    subprocess.run([*git, "config", "core.fsmonitor", 'touch "$MARKER"; true'], check=True)
    assert set(git_state(Path())) == {"commit", "branch"} and not machine.ran_code


@pytest.mark.parametrize("is_of_release_2", [False, True])
def test_ones_own_code_needs_no_flag_in_a_new_process(is_of_release_2, machine):
    folder = make_study(machine.folder / "study")
    if is_of_release_2:
        time.sleep(0.6)  # No release starts and stores a result within half a second of the user's last edit.
        as_of_release_2(folder)
        edit(folder / "run/record.json", lambda record: record.update(config_dir=f"{machine.folder}/work/../study/cfg"))
        shutil.rmtree(machine.folder / "state")
    for way in ("reproduce", "load_recognizer", "load_dataset", "score"):
        machine.restart()
        WAYS_IN[way](folder)
        assert machine.ran_code
    machine.restart()
    assert main(["reproduce", f"{folder}/run/scores/nearest_goal"]) == 0


def test_ones_own_module_in_the_current_folder_and_an_installed_class_load_again(machine):
    (machine.folder / "work/theirs.py").write_text(MODULE)
    (installed := machine.folder / "site-packages").mkdir()
    (installed / "zip.py").write_text(MODULE)
    machine.restart("", str(installed))
    gr_runner.load_recognizer([*ROOM, *PARTS["recognizer"], "noise=none", "noise._target_=zip.Noise"]).save("saved")
    machine.restart("", str(installed))
    assert len(gr_runner.load_recognizer("saved").goals) == 3

    shutil.rmtree(machine.folder / "state")
    machine.restart("", str(installed))
    with pytest.raises(UserError, match=r"(?s)theirs.Recognizer lies in.*zip.Noise is neither"):
        gr_runner.load_recognizer("saved")
    assert not machine.ran_code


@pytest.mark.slow
def test_the_workers_of_a_sweep_import_the_trusted_files(tmp_path):
    own = shutil.copytree(EXAMPLES, tmp_path / "own")
    places = [f"output_root={tmp_path}", "video.episodes=0"]
    assert cli("-cd", own, "env=puck", "actor=feint", *places, f"hydra.run.dir={tmp_path}/run")[0] == 0
    shutil.rmtree(own)
    sweep = ["-m", f"data.path={tmp_path}/run", "recognizer=nearest_goal", "seed=0,1", "hydra/launcher=joblib", *places]
    assert cli(*sweep)[0] != 0 and cli(*sweep, "--trust-code")[0] == 0
