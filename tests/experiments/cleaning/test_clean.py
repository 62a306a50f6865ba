"""`gr-runner clean`, on real runs and their remains."""

import json
import lzma
import os
import shutil
import sys
import time

import pytest
from filelock import FileLock
from support import ENVIRONMENT, REPOSITORY, TESTS, cli, client, free_port, job_config, mlflow_server, started, summary

import gr_runner
from gr_runner.agents.store.model_store import ModelStore
from gr_runner.cli.main import main
from gr_runner.experiments.cleaning.leftovers import Survey
from gr_runner.experiments.sweeps.parent import sweep_lock
from gr_runner.storage import holds
from gr_runner.storage.tracking.store import Store
from gr_runner.tools.processes import process_identity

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
    copy = shutil.copytree(template, tmp_path / "my outputs é")
    client(copy)  # Its store follows the move.
    return copy


def model(root, key=KEY, **facts):
    def build(folder, checkpoint):
        (folder / "model.zip").write_bytes(b"w" * 5000)
        return {"timesteps": 1, **facts}

    path = ModelStore(root).obtain_entry(key, build).path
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


def listed(root, uri=None, days=0):
    deletable = Survey(Store(root, uri), days).deletable
    return {str(leftover.folder.relative_to(root)): leftover.kind for leftover in deletable}


def downloaded(root):
    return Store(root, None).download(summary(root / "runs/whole")["mlflow_run_id"], "")


def reproduced(root):
    return shutil.copytree(root / "runs/whole", root / "reproductions" / "a run_abcd1234")


def litter(root):
    """One leftover of each kind."""
    (model(root, OTHER) / "model.zip").write_text("changed")
    write(root / "models" / f".{'d' * 16}.partial" / "entry" / "best" / "model.zip")
    write(root / "imports" / f".{KEY}.x1y2z3w4" / "dataset" / "steps.parquet")
    (root / "imports" / ".locks").mkdir()
    model(root).rename(root / "models" / f".{KEY}.damaged-12ab34")
    unfinished(root, "killed"), reproduced(root)
    return {
        f"models/{OTHER}": "unused model",
        f"models/.{'d' * 16}.partial": "partial model",
        f"models/.{KEY}.damaged-12ab34": "damaged model",
        f"imports/.{KEY}.x1y2z3w4": "partial import",
        "runs/killed": "unfinished run",
        "reproductions/a run_abcd1234": "old reproduction",
        f"downloads/{downloaded(root).name}": "old download",
    }


def refusal(root, capsys, *arguments):
    """What `clean --yes` says when it must not delete the unused model."""
    assert main(["clean", "--yes", f"output_root={root}", *arguments]) == 0
    assert (root / "models" / KEY / "model.zip").exists()
    return capsys.readouterr().out


def snapshot(root):
    """Without the locks."""
    files = (path for path in root.rglob("*") if path.is_file() and not any("lock" in part for part in path.parts[-2:]))
    return {path: path.read_bytes() for path in files}


def test_leftovers_are_listed_and_deleted_only_with_yes(out, capsys):
    before, expected = snapshot(out), litter(out)
    assert listed(out) == expected
    assert listed(out, days=7) == {folder: kind for folder, kind in expected.items() if not kind.startswith("old")}
    littered, command = snapshot(out), ["clean", "--older-than", "0", f"output_root={out}"]
    assert main(command) == 0
    assert "Safe to delete: 7 folders" in capsys.readouterr().out and snapshot(out) == littered
    assert main([*command, "--yes"]) == 0
    assert "Deleted 7 folders" in capsys.readouterr().out
    assert snapshot(out) == before and not any((out / folder).exists() for folder in expected)


@pytest.mark.parametrize("name", ["notes.txt", "figures/mine.png", "figures/accuracy.png", "dataset/x.csv", ".hydra/x"])
def test_a_users_file_keeps_any_folder_whole(name, out):
    folders = litter(out)
    for folder in folders:
        write(out / folder / name)
    survey = Survey(Store(out, None), days=0)
    assert survey.deletable == []
    assert survey.kept == {out / folder: f"It holds {name}, which may be the only copy." for folder in folders}


def test_what_may_be_worth_something_stays(out):
    edit(model(out) / "manifest.json", format_version=2)
    write(out / "models" / f".{'d' * 16}.partial" / "checkpoint.pt", days_old=99)
    edit(unfinished(out, "stopped in training") / "record.json", model_keys=["d" * 16])
    write(out / "models" / ("e" * 16) / "model.zip")
    write(out / "models" / "my own" / "model.zip", days_old=99)
    shutil.copytree(out / "runs/whole/dataset", out / "imports" / KEY)
    write(out / "runs" / "my notes" / "config.yaml", days_old=99)
    write(out / "runs" / "starting" / ".hydra" / "config.yaml")
    write(shutil.copytree(out / "runs/whole", out / "runs/damaged") / "dataset/steps.parquet")
    write(unfinished(out, "used before") / ".earlier" / "1" / "curves.json")
    write(unfinished(out, "scored") / "recognition" / "queries.parquet")
    edit(unfinished(out, "recorded") / "dataset" / "manifest.json", complete=True)
    unfinished(out, "trained", models=[{"key": model(out, OTHER).name}])
    write(unfinished(out, "illegible") / "summary.json", "{")
    assert listed(out) == {}


def test_a_download_goes_only_while_mlflow_has_all_of_it(out):
    folder = downloaded(out)
    assert list(listed(out).values()) == ["old download"]
    client(out).delete_run(folder.name)
    assert listed(out) == {}
    client(out).restore_run(folder.name)
    write(out / "mlartifacts" / folder.name / "artifacts/dataset/steps.parquet")
    assert listed(out) == {}
    (out / "mlflow.db").unlink()
    assert listed(out) == {}


def test_a_download_stays_after_an_edit_that_keeps_the_size_of_a_file(out):
    edited = downloaded(out) / "dataset/steps.parquet"
    edited.write_bytes(edited.read_bytes().swapcase())
    assert listed(out) == {}


def test_a_reproduction_goes_only_while_its_original_is_there(tmp_path):
    grid = [
        "env=map",
        "env.map='S....\n.....'",
        "env.goals=[[4,0],[2,1]]",
        "recognizer=nearest_goal",
        "video.episodes=0",
    ]
    original = gr_runner.run([*grid, f"output_root={tmp_path}"]).directory
    assert main(["reproduce", str(original), f"output_root={tmp_path}"]) == 0
    assert list(listed(tmp_path).values()) == ["old reproduction"]
    shutil.rmtree(original)
    assert listed(tmp_path) == {}


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("sweeps/s/0/summary.json", {"recognizer_models": [{"key": KEY}]}),
        ("sweeps/s/1/job.json", {"job": {"values": {"train": {"init_from": f"/moved/models/{KEY}/best"}}}}),
        ("runs/whole/scores/bayes/summary.json", {"recognizer_models": [{"key": KEY}]}),
        ("runs/whole/.earlier/1/record.json", {"model_keys": [KEY]}),
        ("saved/recognizer.json", {"models": [KEY]}),
        ("runs/torn/record.json", f'{{"model_keys": ["{KEY}"], "ver'),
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
    run_id, folder = downloaded(out).name, reproduced(out)
    assert len(listed(out)) == 2
    config = {"model": {"path": f"runs:/{run_id}/model"}, "data": {"path": f"{folder}/dataset"}}
    write(out / "runs/reader/record.json", {"config": config})
    assert listed(out) == {}


def test_what_a_live_process_has_stays(out):
    model(out), write(out / "models" / f".{OTHER}.partial" / "entry" / "model.zip")
    run = unfinished(out, "live")
    everything = listed(out)
    assert len(everything) == 3
    with FileLock(out / "models/.locks" / OTHER), FileLock(run / ".lock"):
        assert list(listed(out)) == [f"models/{KEY}"]
    for process in (process_identity(), ELSEWHERE):
        edit(run / "summary.json", status="running", process=process, recognizer_models=[{"key": KEY}])
        edit(run / "record.json", model_keys=[OTHER])
        assert listed(out) == {}
    edit(run / "summary.json", process=process_identity().rsplit(" ", 1)[0] + " 1", recognizer_models=[])
    assert listed(out) == everything


def test_a_running_sweep_keeps_what_its_further_jobs_may_need(out, tmp_path, capsys):
    model(out), write(tmp_path / "sweep" / "0" / "job.json")
    write(out / ".running" / "job.json", {"directory": str(tmp_path / "sweep" / "0"), "process": ELSEWHERE})
    with sweep_lock(tmp_path / "sweep"):
        assert f"{tmp_path / 'sweep'} is running" in refusal(out, capsys)


def test_a_sweep_on_another_machine_keeps_what_it_holds(out):
    model(out), write(out / ".held" / "sweep.jsonl", f'"{ELSEWHERE}"\n"{KEY}"\n')
    assert listed(out) == {}


def test_a_job_that_has_only_been_planned_keeps_its_models(out):
    model(out), job_config(f"output_root={out}", f"model.path={model(out, OTHER)}")
    assert ModelStore(out).has(KEY) and listed(out) == {}
    holds.release()


def test_what_changes_or_is_locked_after_the_listing_stays(out):
    changed, locked, unused = (model(out, letter * 16) for letter in "123")
    deletable = Survey(Store(out, None), days=7).deletable
    write(changed / "notes.txt")
    with FileLock(out / "models/.locks" / locked.name):
        assert [leftover.folder for leftover in deletable if leftover.delete()] == [unused]
    assert (changed / "model.zip").exists() and (locked / "model.zip").exists()


def test_a_hold_ends_with_its_process_even_after_sigkill(out):
    model(out)
    program = "import sys, pathlib; from gr_runner.storage.holds import hold; "
    program += "hold(pathlib.Path(sys.argv[1]), sys.argv[2:]); print(flush=True); import time; time.sleep(600)"
    with started(out, KEY, command=[sys.executable, "-c", program], env=ENVIRONMENT, cwd=REPOSITORY) as process:
        process.stdout.readline()
        assert listed(out) == {}
    assert main(["clean", "--yes", f"output_root={out}"]) == 0
    holds.forget_dead(out)
    assert not (out / "models" / KEY).exists() and not list(out.glob(".held/*.jsonl"))


def test_no_link_is_followed_to_delete(out, tmp_path):
    outside = tmp_path / "outside"
    model(outside), write(outside / "downloads" / RUN_ID / "model.zip", days_old=99)
    before = snapshot(outside)
    (out / "models" / KEY).symlink_to(outside / "models" / KEY)
    (out / "downloads").symlink_to(outside / "downloads")
    (out / "models" / f".{OTHER}.partial").mkdir()
    (out / "models" / f".{OTHER}.partial" / "entry").symlink_to(outside / "models" / KEY)
    unfinished(out, "killed")
    (out / "favourite").symlink_to(model(out, "1" * 16))
    (out / "runs").rename(tmp_path / "runs")
    (out / "runs").symlink_to(tmp_path / "runs")
    shutil.rmtree(out / "finished"), (out / "mlflow.db").unlink()
    assert listed(out) == {}
    assert main(["clean", "--yes", f"output_root={out}"]) == 0
    assert snapshot(outside) == before


def test_a_root_that_is_not_ours_is_refused(tmp_path, capsys):
    write(tmp_path / "models" / KEY / "weights.bin"), write(tmp_path / "mlflow.db")
    before = snapshot(tmp_path)
    for root, message in ((tmp_path, "is no output root"), (tmp_path / "typo", "does not exist")):
        assert main(["clean", "--yes", f"output_root={root}"]) == 2
        assert message in capsys.readouterr().err
    assert snapshot(tmp_path) == before and len(list(tmp_path.iterdir())) == 2


def test_nothing_goes_while_a_store_or_a_record_cannot_be_read(out, capsys):
    model(out)
    assert "cannot be reached" in refusal(out, capsys, f"tracking.uri=http://127.0.0.1:{free_port()}")
    later = write(out / "runs/later/record.json", {"format_version": 99})
    assert "Upgrade gr_runner" in refusal(out, capsys)
    later.unlink(), write(out / "mlflow.db", "no database, though long enough to pass for one" * 50)
    assert "cannot be opened" in refusal(out, capsys)


def test_the_first_releases_root_keeps_its_runs_and_their_models(tmp_path):
    root = shutil.copytree(TESTS / "fixtures" / "v1", tmp_path / "v1")
    (root / "mlflow.db").write_bytes(lzma.decompress((root / "mlflow.db.xz").read_bytes()))
    (root / "runs").mkdir()
    (root / "scored").rename(root / "runs" / "scored")
    survey = Survey(Store(root, None), days=0)
    unused = "958734c15632faa9"  # The run that trained it is not among the fixtures.
    assert ([leftover.name for leftover in survey.deletable], survey.kept) == ([unused], {})
    shutil.rmtree(root / "sweep")
    assert listed(root) == {f"models/{unused}": "unused model", "models/cd0713e95e909f8a": "unused model"}


@pytest.mark.slow
def test_a_server_knows_of_runs_elsewhere(tmp_path):
    root = tmp_path / "out"
    with mlflow_server(tmp_path) as (uri, _):
        assert cli(*TINY, f"output_root={root}", f"tracking.uri={uri}", f"hydra.run.dir={tmp_path}/run")[0] == 0
        shutil.rmtree(root / "finished")
        assert listed(root, uri) == {}
        shutil.rmtree(tmp_path / "run")
        assert list(listed(root, uri).values()) == ["unused model"]
