"""Against a real MLflow server."""

import sqlite3
import subprocess
import sys

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import QUICK, mlflow_server

from gr_runner.errors import ConfigError
from gr_runner.storage.tracking.directories import run_directories
from gr_runner.storage.tracking.mlflow_run import MlflowRun
from gr_runner.storage.tracking.store import DIRECTORY_TAG, Store

NAMES = st.text("a2 #?%;&+:é", max_size=6).map("_{}.x".format)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="module")
def url(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_SERVER_ALLOWED_HOSTS", "127.0.0.1:*")
        with mlflow_server(folder) as (address, _):
            yield address


def logged(store, source, destination):
    run = MlflowRun(store, "files", source.parent)
    run.create("files", {})
    run.file(source, destination)
    run.close("finished", None, is_whole=True)
    return run.run_id


@pytest.mark.parametrize("on_server", [True, False])
@settings(max_examples=8)
@given(destination=NAMES, name=NAMES)
@example(destination="own_files/#1", name="walk #1?a%20b 50%.csv")
@example(destination="a?", name="%2523?")
def test_an_artifact_comes_back_under_its_own_name(on_server, url, root, tmp_path_factory, destination, name):
    (source := tmp_path_factory.mktemp("source") / name).write_text("content")
    store = Store(root, url if on_server else None)
    fetched = store.download(logged(store, source, destination), "")
    files = {path: path.read_text() for path in fetched.rglob("[!.]*") if path.is_file()}
    assert files == {fetched / destination / name: "content"}


def test_the_server_lists_a_name_with_a_question_mark_and_a_percent_sign(url, tmp_path):
    (source := tmp_path / "who? 50%.csv").write_text("content")
    run_id = logged(store := Store(tmp_path, url), source, "")
    assert [item.path for item in store.client().list_artifacts(run_id)] == [source.name]


@pytest.mark.slow
def test_a_later_run_keeps_its_model_and_dataset_when_the_first_is_collected(run, root, url, folder):
    first, second = (run(*QUICK, "train.seed=0", "seed=1", f"tracking.uri={url}") for _ in range(2))
    Store(root, url).client().delete_run(first.mlflow_run_id)
    collect = ["-m", "mlflow", "gc", f"--backend-store-uri=sqlite:///{folder}/server.db", f"--tracking-uri={url}"]
    subprocess.run([sys.executable, *collect], check=True, capture_output=True)
    assert not list((folder / "artifacts").glob(f"*/{first.mlflow_run_id}/**/model.zip"))

    for reference in (second.mlflow_run_id, f"{second.mlflow_run_id}/model/model.zip"):
        loaded = run(*QUICK[:3], *QUICK[4:], "seed=1", f"tracking.uri={url}", f"model.path=runs:/{reference}")
        assert (loaded.models[0].key, loaded.dataset_digest) == (first.models[0].key, first.dataset_digest)
    stored = run(f"data.path=runs:/{second.mlflow_run_id}", "recognizer=nearest_goal", f"tracking.uri={url}")
    assert stored.dataset_digest == first.dataset_digest


def test_a_name_that_the_server_does_not_allow_is_given_as_the_cause(url, tmp_path):
    host = url.removeprefix("http://").replace("127.0.0.1", "localhost")
    store, remedy = Store(tmp_path, f"http://{host}"), f"--allowed-hosts {host} --cors-allowed-origins http://{host}"
    with pytest.raises(ConfigError, match=remedy):
        MlflowRun(store, "refused", tmp_path)
    with pytest.raises(ConfigError, match=remedy):
        store.download("a" * 32, "model")


def test_a_run_is_found_beyond_a_thousand_experiments(url, folder, tmp_path):
    store = Store(tmp_path, url)
    oldest = store.client().create_experiment("oldest")
    store.client().create_run(oldest, tags={DIRECTORY_TAG: str(tmp_path)})
    columns = "name, artifact_location, lifecycle_stage, creation_time, last_update_time"
    with sqlite3.connect(folder / "server.db") as database:
        rows = [(f"newer {number}", 2**50, 2**50) for number in range(1100)]
        database.executemany(f"INSERT INTO experiments ({columns}) VALUES (?, '', 'active', ?, ?)", rows)
    assert oldest not in [experiment.experiment_id for experiment in store.client().search_experiments()]
    assert tmp_path in run_directories(store).values()
