"""In a folder of artifacts, many runs of one model cost one copy of it."""

import shutil
from pathlib import Path

from support import QUICK, TESTS, client

from gr_runner.storage.migrations.model_pointers import follow_pointers
from gr_runner.storage.tracking.artifacts import COPIES_FOLDER, store_locally


def test_a_folder_of_artifacts_holds_one_copy_and_each_run_stays_whole(run, root, tmp_path):
    first, second = (run(*QUICK, "train.seed=0", f"seed={seed}") for seed in (0, 1))
    zips = [root / "mlartifacts" / result.mlflow_run_id / "artifacts/model/model.zip" for result in (first, second)]
    assert zips[0].samefile(zips[1]) and not zips[0].samefile(first.models[0].path / "model.zip")

    shutil.rmtree(zips[0].parents[2])  # As `mlflow gc` does.
    fetched = client(root).download_artifacts(second.mlflow_run_id, "model/model.zip", str(tmp_path))
    assert Path(fetched).read_bytes() == (first.models[0].path / "model.zip").read_bytes()
    loaded = run(*QUICK[:3], "seed=1", f"model.path=runs:/{second.mlflow_run_id}")
    assert loaded.models[0].key == first.models[0].key


def test_damage_to_the_common_copy_does_not_reach_later_runs(tmp_path):
    (source := tmp_path / "model.zip").write_bytes(b"weights")
    runs = [tmp_path / "store" / name / "artifacts" for name in "abc"]
    store_locally(source, runs[0], "model")
    (copy,) = (tmp_path / "store" / COPIES_FOLDER).iterdir()
    copy.write_bytes(b"damaged")
    for artifacts in runs[1:]:
        store_locally(source, artifacts, "model")
    assert (runs[1] / "model/model.zip").read_bytes() == b"weights"
    assert (runs[1] / "model/model.zip").samefile(runs[2] / "model/model.zip")


def test_a_file_system_without_links_gets_copies(tmp_path, monkeypatch):
    def refuse(*paths):
        raise PermissionError

    monkeypatch.setattr("os.link", refuse)
    (source := tmp_path / "model.zip").write_bytes(b"weights")
    for name in "ab":
        store_locally(source, tmp_path / "store" / name / "artifacts", "model")
    assert [path.read_bytes() for path in (tmp_path / "store").rglob("*") if path.is_file()] == [b"weights"] * 2


def test_a_stored_pointer_is_followed(tmp_path):
    store = client(tmp_path)
    holder = store.create_run(store.create_experiment("held", (tmp_path / "artifacts").as_uri())).info.run_id
    store.log_text(holder, "weights", "model/model.zip")
    (pointer,) = shutil.copytree(TESTS / "fixtures/v2/pointer", tmp_path / "download/model").iterdir()
    pointer.write_text(pointer.read_text().replace("0123456789abcdef" * 2, holder))
    follow_pointers(store, tmp_path / "download")
    assert {path.name: path.read_text() for path in pointer.parent.iterdir()} == {"model.zip": "weights"}
