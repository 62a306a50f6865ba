"""`gr-runner clean`, on real runs and their remains."""

import json
import lzma
import os
import shutil
import sys
import time

import pytest
from filelock import FileLock
from support import ENVIRONMENT, REPOSITORY, TESTS, cli, free_port, job_config, mlflow_server, started, summary

import gr_runner
from gr_runner.agents.store.shelf import Shelf
from gr_runner.cleaning.cleaner import Cleaner
from gr_runner.cleaning.contents import Contents, freed_bytes
from gr_runner.cli import main
from gr_runner.records import holds
from gr_runner.sweep.parent import sweep_lock
from gr_runner.tools.processes import process_identity
from gr_runner.tracking.store import Store

TINY = ["env=minigrid_lava", "env.goals=[[4,3]]", "env.max_steps=8", "train.timesteps=40", "train.eval.episodes=1"]
TINY += ["rollout.episodes=1", "rollout.require_success=false", "video.episodes=0"]
KEY, OTHER, RUN_ID = "a" * 16, "b" * 16, "c" * 32
ELSEWHERE = "another-machine 1 1"


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    root = tmp_path_factory.mktemp("clean") / "out"
    gr_runner.run([*TINY, f"output_root={root}", f"hydra.run.dir={root}/runs/whole"])
    return root


@pytest.fixture
def out(template, tmp_path):
    """With one finished run, and its model."""
    return shutil.copytree(template, tmp_path / "my outputs é")


def model(root, key=KEY, **facts):
    def build(folder, checkpoint):
        (folder / "model.zip").write_bytes(b"w" * 5000)
        return {"timesteps": 1, **facts}

    path = Shelf(root).obtain_entry(key, build).path
    holds.release()
    return path


def write(path, content="x", days_old=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    os.utime(path, (time.time() - days_old * 86_400,) * 2)
    return path


def edit(path, **changes):
    write(path, json.loads(path.read_text()) | changes)


def unfinished(root, name, **changes):
    folder = shutil.copytree(root / "runs" / "whole", root / "runs" / name)
    edit(folder / "summary.json", **{"status": "killed", "upload": None, **changes})
    edit(folder / "dataset" / "manifest.json", complete=False)
    return folder


def listed(root, uri=None):
    deletable = Cleaner(Store(root, uri), days=7).survey().deletable
    return {str(leftover.path.relative_to(root)): leftover.kind.value for leftover in deletable}


def snapshot(root):
    """Without the locks."""
    files = (path for path in root.rglob("*") if path.is_file() and not any("lock" in part for part in path.parts[-2:]))
    return {path: path.read_bytes() for path in files}


def test_leftovers_are_listed_and_deleted_only_with_yes(out, capsys):
    before = snapshot(out)
    model(out)
    (model(out, OTHER) / "model.zip").write_text("changed")
    write(out / "models" / f".{'d' * 16}.partial" / "checkpoint.pt")
    write(out / "models" / f".{KEY}.damaged-12ab34" / "model.zip")
    write(out / "models" / f".deleting-{RUN_ID}" / "model.zip")
    write(out / "imports" / f".{KEY}.x1y2z3w4" / "dataset" / "steps.parquet")
    write(shutil.copytree(out / "runs/whole/dataset", out / "imports" / OTHER) / "steps.parquet")
    write(out / "reproductions" / "whole_abcd1234" / "config.yaml", days_old=8)
    write(out / "downloads" / RUN_ID / "model" / "model.zip", days_old=8)
    unfinished(out, "killed")
    write(out / "runs" / "stillborn" / ".hydra" / "config.yaml", days_old=1)
    assert listed(out) == {
        f"models/{KEY}": "unused model",
        f"models/{OTHER}": "damaged model",
        f"models/.{'d' * 16}.partial": "partial model",
        f"models/.{KEY}.damaged-12ab34": "damaged model",
        f"models/.deleting-{RUN_ID}": "half deleted",
        f"imports/.{KEY}.x1y2z3w4": "partial import",
        f"imports/{OTHER}": "damaged import",
        "reproductions/whole_abcd1234": "old reproduction",
        f"downloads/{RUN_ID}": "old download",
        "runs/killed": "unfinished run",
        "runs/stillborn": "unfinished run",
    }
    littered = snapshot(out)
    assert main(["clean", f"output_root={out}"]) == 0
    output = capsys.readouterr().out
    assert "Safe to delete: 11 folders" in output and "go on training" in output and snapshot(out) == littered
    assert main(["clean", "--yes", f"output_root={out}"]) == 0
    assert "Deleted 11 folders" in capsys.readouterr().out
    assert snapshot(out) == before and listed(out) == {}


def test_what_may_be_worth_something_stays(out):
    edit(model(out) / "manifest.json", format_version=2)
    shutil.copytree(out / "runs/whole/dataset", out / "imports" / KEY)
    edit(shutil.copytree(out / "imports" / KEY, out / "imports" / OTHER) / "manifest.json", format_version=99)
    write(out / "models" / "my own" / "model.zip", days_old=99)
    write(out / "reproductions" / "whole_abcd1234" / "config.yaml", days_old=6)
    write(out / "reproductions" / "whole_12345678" / "notes.txt", days_old=99)
    write(out / "downloads" / RUN_ID / "scores" / "bayes" / "results.json", days_old=99)
    write(out / "runs" / "starting" / ".hydra" / "config.yaml")
    write(unfinished(out, "annotated") / "notes.txt")
    write(unfinished(out, "used before") / ".earlier" / "1" / "curves.json")
    edit(unfinished(out, "recorded") / "dataset" / "manifest.json", complete=True)
    unfinished(out, "trained", models=[{"key": model(out, OTHER).name}])
    write(unfinished(out, "illegible") / "summary.json", "{")
    assert listed(out) == {}


def test_a_damaged_run_goes_only_if_mlflow_has_it_whole(out):
    shutil.copytree(out / "runs/whole", out / "runs/damaged")
    write(out / "runs/damaged/dataset/steps.parquet")
    assert listed(out) == {"runs/damaged": "damaged run"}
    (out / "mlflow.db").unlink()
    assert listed(out) == {}


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("sweeps/s/0/summary.json", {"recognizer_models": [{"key": KEY}]}),
        ("sweeps/s/1/job.json", {"job": {"values": {"train": {"init_from": f"/moved/models/{KEY}/best"}}}}),
        ("runs/whole/scores/bayes/summary.json", {"recognizer_models": [{"key": KEY}]}),
        ("runs/whole/.earlier/1/record.json", {"model_keys": [KEY]}),
        ("saved/recognizer.json", {"models": [KEY]}),
        ("runs/torn/record.json", f'{{"model_keys": ["{KEY}"], "ver'),
        ("runs/later/record.json", {"format_version": 2}),
    ],
)
def test_any_record_keeps_a_model_and_its_parent(file, content, out):
    model(out, spec={"parent": model(out, OTHER).name})
    assert len(listed(out)) == 2
    write(out / file, content)
    assert listed(out) == {}


def test_runs_elsewhere_count_through_the_index_or_mlflow_and_keep_their_parents(tmp_path):
    root = tmp_path / "out"
    parent = gr_runner.run([*TINY, f"output_root={root}"])
    child = [f"train.init_from={parent.directory}", f"hydra.run.dir={tmp_path}/child"]
    gr_runner.run([*TINY, f"output_root={root}", *child])
    shutil.rmtree(parent.directory)
    for source in ("mlflow.db", "finished"):
        (root / source).rename(tmp_path / "away")
        assert listed(root) == {}
        (tmp_path / "away").rename(root / source)
    shutil.rmtree(tmp_path / "child")
    assert list(listed(root).values()) == ["unused model"] * 2


def test_a_download_or_reproduction_that_a_run_reads_stays(out):
    run_id = summary(out / "runs/whole")["mlflow_run_id"]
    for folder in (out / "downloads" / run_id, out / "reproductions" / "a run_abcd1234"):
        for path in shutil.copytree(out / "runs/whole", folder).rglob("*"):
            os.utime(path, (0, 1))
    assert len(listed(out)) == 2
    config = {"model": {"path": f"runs:/{run_id}/model"}, "data": {"path": f"{folder}/dataset"}}
    write(out / "runs/reader/record.json", {"config": config})
    assert listed(out) == {}


def test_what_a_live_process_has_stays(out):
    model(out), write(out / "models" / f".{OTHER}.partial" / "checkpoint.pt")
    run = unfinished(out, "live")
    everything = listed(out)
    assert len(everything) == 3
    with FileLock(out / "models/.locks" / OTHER), FileLock(run / ".lock"):
        assert list(listed(out)) == [f"models/{KEY}"]
    (out / "sweeps" / "s").mkdir(parents=True)
    with sweep_lock(out / "sweeps" / "s"):
        assert listed(out) == {}
    for process in (process_identity(), ELSEWHERE):
        edit(run / "summary.json", status="running", process=process, recognizer_models=[{"key": KEY}])
        edit(run / "record.json", model_keys=[OTHER])
        assert listed(out) == {}
    edit(run / "summary.json", process=process_identity().rsplit(" ", 1)[0] + " 1", recognizer_models=[])
    assert listed(out) == everything


def test_a_sweep_on_another_machine_keeps_what_its_further_jobs_may_need(out, tmp_path):
    model(out)
    write(tmp_path / "sweep" / "sweep.json", {"jobs": [{"directory": "0"}, {"directory": "1"}]})
    write(out / ".running" / "job.json", {"directory": str(tmp_path / "sweep" / "0"), "process": ELSEWHERE})
    assert listed(out) == {}


def test_what_comes_into_use_after_the_listing_stays(out):
    keys = [letter * 16 for letter in "12345"]
    paths = [model(out, key) for key in keys]
    cleaner = Cleaner(Store(out, None), days=7)
    deletable = cleaner.survey().deletable
    assert Shelf(out).has(keys[0])
    job_config(f"output_root={out}", f"model.path={paths[1]}")
    write(out / "runs/new/record.json", {"model_keys": [keys[2]]})
    late = shutil.copytree(paths[4], out / "models" / KEY)
    with FileLock(out / "models/.locks" / keys[3]):
        assert [leftover.path for leftover in cleaner.delete(deletable)] == paths[4:]
    assert [path.exists() for path in (*paths, late)] == [True, True, True, True, False, True]


def test_a_hold_ends_with_its_process_even_after_sigkill(out):
    model(out)
    program = "import sys, pathlib; from gr_runner.records.holds import hold; "
    program += "hold(pathlib.Path(sys.argv[1]), sys.argv[2:]); print(flush=True); import time; time.sleep(600)"
    with started(out, KEY, command=[sys.executable, "-c", program], env=ENVIRONMENT, cwd=REPOSITORY) as process:
        process.stdout.readline()
        assert listed(out) == {}
    assert main(["clean", "--yes", f"output_root={out}"]) == 0
    assert not (out / "models" / KEY).exists() and not list(out.glob(".held/*.jsonl"))


def test_no_link_is_followed_to_delete(out, tmp_path):
    outside = tmp_path / "outside"
    model(outside), write(outside / "downloads" / RUN_ID / "model.zip", days_old=99)
    before = snapshot(outside)
    (out / "models" / KEY).symlink_to(outside / "models" / KEY)
    (out / "downloads").symlink_to(outside / "downloads")
    (write(out / "models" / f".{OTHER}.partial" / "checkpoint.pt").parent / "entry").symlink_to(outside)
    (out / "favourite").symlink_to(model(out, "1" * 16))
    (out / "runs").rename(tmp_path / "runs")
    (out / "runs").symlink_to(tmp_path / "runs")
    shutil.rmtree(out / "finished"), (out / "mlflow.db").unlink()
    assert list(listed(out)) == [f"models/.{OTHER}.partial"]
    assert main(["clean", "--yes", f"output_root={out}"]) == 0
    assert snapshot(outside) == before


def test_a_file_with_several_names_counts_once_and_only_if_all_go(tmp_path):
    write(tmp_path / "a" / "own", "1" * 7)
    os.link(write(tmp_path / "a" / "twice", "1" * 100), write(tmp_path / "b" / "own", "1").with_name("twice"))
    os.link(write(tmp_path / "a" / "in mlflow", "1" * 9000), tmp_path / "artifact")
    assert freed_bytes([Contents.of(tmp_path / name) for name in "ab"]) == [7, 101]


def test_a_root_that_is_not_ours_is_refused(tmp_path, capsys):
    write(tmp_path / "models" / KEY / "weights.bin"), write(tmp_path / "mlflow.db")
    before = snapshot(tmp_path)
    for root, message in ((tmp_path, "is no output root"), (tmp_path / "typo", "does not exist")):
        assert main(["clean", "--yes", f"output_root={root}"]) == 2
        assert message in capsys.readouterr().err
    assert snapshot(tmp_path) == before and len(list(tmp_path.iterdir())) == 2


def test_a_store_that_cannot_be_asked_keeps_all_that_is_whole(out):
    model(out), write(out / "models" / f".{KEY}.damaged-12ab34" / "model.zip")
    assert list(listed(out, f"http://127.0.0.1:{free_port()}").values()) == ["damaged model"]
    write(out / "mlflow.db", "no database, though long enough to pass for one" * 50)
    assert list(listed(out).values()) == ["damaged model"]


def test_the_first_releases_root_keeps_its_runs_and_their_models(tmp_path):
    root = shutil.copytree(TESTS / "fixtures" / "v1", tmp_path / "v1")
    (root / "mlflow.db").write_bytes(lzma.decompress((root / "mlflow.db.xz").read_bytes()))
    (root / "runs").mkdir()
    (root / "scored").rename(root / "runs" / "scored")
    survey = Cleaner(Store(root, None), days=0).survey()
    unused = "958734c15632faa9"  # The run that trained it is not among the fixtures.
    assert ([leftover.name for leftover in survey.deletable], survey.spared, survey.doubts) == ([unused], {}, [])
    shutil.rmtree(root / "sweep")
    assert listed(root) == {f"models/{unused}": "unused model", "models/cd0713e95e909f8a": "unused model"}


@pytest.mark.slow
def test_a_server_knows_of_runs_elsewhere(tmp_path):
    root = tmp_path / "out"
    with mlflow_server(tmp_path) as (uri, _):
        assert cli(*TINY, f"output_root={root}", f"tracking.uri={uri}", f"hydra.run.dir={tmp_path}/run")[0] == 0
        shutil.rmtree(root / "finished")
        survey = Cleaner(Store(root, uri), days=7).survey()
        assert (survey.deletable, survey.doubts) == ([], [])
        shutil.rmtree(tmp_path / "run")
        assert list(listed(root, uri).values()) == ["unused model"]
