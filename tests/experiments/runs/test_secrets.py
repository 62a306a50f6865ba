"""A secret reaches the user's class and no file. All are made up, and nothing connects to these addresses."""

import hashlib
import json
import os
import shutil
import zipfile

import pytest
import yaml
from support import cli, job_config, plan, refusal, summary

import gr_runner
from gr_runner.cli.main import main

pytestmark = pytest.mark.usefixtures("own_secrets")

CLASSES = """
import hashlib, os
import gymnasium as gym
import numpy as np

def note(*secrets):
    with open(os.environ["RECEIVED"], "a") as file:
        print(hashlib.sha256(repr(secrets).encode()).hexdigest(), file=file)

class Remote:
    def __init__(self, api_key=None, url=None, fails=False):
        self.api_key, self.url, self.fails = api_key, url, fails
    def learn_domain(self, context, goals):
        note(self.api_key, self.url)
        print("Connecting with", self.api_key)
        if self.fails:
            raise RuntimeError(f"{self.url} rejects {self.api_key}")
    def adapt(self, context, goals):
        self.count = len(goals)
    def score(self, observations):
        return np.zeros((len(observations), self.count))

class Licensed(gym.Wrapper):
    def __init__(self, env, licence_key):
        super().__init__(env)
        note(licence_key)
"""
QUICK = ["env=minigrid_lava", "actor=planner", "rollout.episodes=1", "video.episodes=0", "observe.fractions=[0.5]"]
URL = "https://me:HUSH-url@example.invalid/v1?access_token=HUSH-query"


@pytest.fixture
def own(tmp_path):
    folder = tmp_path / "own"
    (folder / "recognizer").mkdir(parents=True)
    (folder / "remote_classes.py").write_text(CLASSES)
    start = "name: remote\n_target_: remote_classes.Remote\n"
    (folder / "recognizer/by_name.yaml").write_text(start + "api_key: ${oc.env:MY_API_KEY}\n# api_key: HUSH-earlier\n")
    (folder / "recognizer/written.yaml").write_text(start + f"api_key: HUSH-file\nurl: {URL}\n")
    (folder / "recognizer/another.yaml").write_text(start + "api_key: HUSH-another\nfails: true\n")
    os.environ |= {"MY_API_KEY": "HUSH-environment", "RECEIVED": str(tmp_path / "received")}
    return folder


def received(own):
    return set((own.parent / "received").read_text().split())


def digest(*secrets):
    return hashlib.sha256(repr(secrets).encode()).hexdigest()


def leaks(folder):
    def content(path):
        if not zipfile.is_zipfile(path):
            return path.read_bytes()
        with zipfile.ZipFile(path) as archive:
            return b"".join(map(archive.read, archive.namelist()))

    return [path for path in folder.rglob("*") if "HUSH" in path.name or (path.is_file() and b"HUSH" in content(path))]


def test_a_run_stores_no_secret_and_reproduces_once_they_are_given_again(own, tmp_path, capsys):
    out = tmp_path / "out"
    wrapper = "env.wrappers=[{_target_:remote_classes.Licensed,licence_key:HUSH-licence}]"
    typed = [*QUICK, "recognizer=by_name", f"recognizer.url={URL}", wrapper, f"output_root={out}"]
    hydra = ["hydra.job.env_copy=[MY_API_KEY]", f"hydra.run.dir={out}/run", "tracking.mirrors=[tensorboard]"]
    result = gr_runner.run([*typed, *hydra], own)
    gr_runner.load_recognizer(typed, own).save(out / "saved")
    assert main(["report", str(result.directory), "--out", str(out / "report")]) == 0
    assert received(own) == {digest("HUSH-environment", URL), digest("HUSH-licence")}
    stored = json.loads((result.directory / "record.json").read_text())["config"]["recognizer"]
    assert stored["api_key"] == "${oc.env:MY_API_KEY}"

    given = {name: os.environ.pop(name) for name, value in list(os.environ.items()) if "HUSH" in value}
    while main(["reproduce", str(result.directory), "--config-dir", str(own)]) != 0:
        name = capsys.readouterr().err.split("Set the environment variable ")[1].split()[0]
        os.environ[name] = given.pop(name)
    assert not given and leaks(out) == []


@pytest.mark.parametrize(
    "launcher", ["basic", *(pytest.param(name, marks=pytest.mark.slow) for name in ("joblib", "submitit_local"))]
)
def test_each_job_of_a_sweep_gets_its_own_secret_and_none_is_stored(launcher, own, tmp_path):
    out = tmp_path / "out"
    arguments = ["-m", *QUICK, "recognizer=by_name,written,another", "--config-dir", own, f"output_root={out}"]
    arguments += [f"hydra/launcher={launcher}", "hydra.sweep.subdir=${hydra.job.num}_${recognizer.name}"]
    _, output = cli(*arguments, env=dict(os.environ))
    assert "2 of 3 jobs finished" in output and "None rejects ***" in output and "HUSH" not in output
    assert received(own) == {digest("HUSH-environment", None), digest("HUSH-file", URL), digest("HUSH-another", None)}
    assert leaks(out) == []
    (kept,) = out.glob("sweeps/*/1_remote/*/recognizer/written.yaml")
    assert yaml.safe_load(kept.read_text())["api_key"] == "${oc.env:GR_RUNNER_SECRET_RECOGNIZER_WRITTEN_API_KEY}"


def test_a_new_secret_is_the_same_job_and_a_new_setting_is_not(own):
    def job(secret, seed):
        os.environ |= {"MY_API_KEY": secret, "WORD": secret, "SEED": seed}
        overrides = ["recognizer=by_name", "recognizer.url=https://me:${oc.env:WORD}@example.invalid"]
        overrides += [f"env.wrappers=[{{_target_:remote_classes.Licensed,licence_key:{secret}}}]"]
        made = plan("env=minigrid_lava", "seed=${oc.env:SEED}", *overrides, config_dir=own)
        return made.job, made.actor_keys

    first, rotated, reseeded = job("HUSH-1", "1"), job("HUSH-2", "1"), job("HUSH-1", "2")
    assert first == rotated and first[0].values["recognizer"]["url"] == "https://me:${oc.env:WORD}@example.invalid"
    assert (first[0].values["seed"], reseeded[0].values["seed"]) == ("1", "2") and first[1] != reseeded[1]


def test_a_secret_in_a_pair_is_concealed(own):
    (own / "experiment").mkdir()
    pairs = {name: ["recognizer=by_name", f"recognizer.api_key=HUSH-{name}"] for name in "ab"}
    (own / "experiment/paired.yaml").write_text(yaml.safe_dump({"pairs": pairs}))
    jobs = [job_config("experiment=paired", f"pair={name}", config_dir=own) for name in "ab"]
    assert "HUSH" not in repr(jobs)
    assert [os.environ[job.values["recognizer"]["api_key"][9:-1]] for job in jobs] == ["HUSH-a", "HUSH-b"]


def test_secrets_that_could_not_be_kept_apart_or_private_are_refused(own, capsys):
    assert main(["-m", "recognizer=by_name", "recognizer.api_key=HUSH-1,HUSH-2", "--config-dir", str(own)]) == 2
    assert "cannot tell the jobs of a sweep apart" in capsys.readouterr().err
    assert "in the model's file" in refusal("algorithm.params.policy_kwargs.features_extractor_kwargs.token=HUSH-1")


def test_a_report_and_a_reproduction_do_not_repeat_what_an_old_run_stored(own, root, tmp_path):
    overrides = [*QUICK, "recognizer=by_name", f"output_root={root}", f"hydra.run.dir={tmp_path}/run"]
    path = gr_runner.run(overrides, own).directory / "record.json"
    record = json.loads(path.read_text())
    record["config"]["recognizer"] |= {"api_key": "HUSH-old", "url": URL}
    record["overrides"] += ["++recognizer.api_key=HUSH-old", f"++recognizer.url='{URL}'"]
    path.write_text(json.dumps(record))
    failed = shutil.copytree(path.parent, tmp_path / "failed")
    (failed / "record.json").write_text(json.dumps(record).replace("HUSH-old", "HUSH-refused"))
    (failed / "summary.json").write_text(json.dumps(summary(failed) | {"status": "failed", "error": "No HUSH-refused"}))
    assert main(["report", str(path.parent), str(failed), "--out", str(tmp_path / "out/report")]) == 0
    assert main(["reproduce", str(path.parent), "--config-dir", str(own), f"output_root={tmp_path}/out"]) == 0
    assert leaks(tmp_path / "out") == [] and digest("HUSH-old", URL) in received(own)
