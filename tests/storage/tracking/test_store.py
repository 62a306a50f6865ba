"""Addresses of stores, and what is said of one that cannot be used."""

import pytest
import sqlalchemy
from hypothesis import given
from hypothesis import strategies as st
from support import EXAMPLES, FEINT, client

from gr_runner.errors import ConfigError
from gr_runner.storage.tracking import sqlite
from gr_runner.storage.tracking.directories import run_directories
from gr_runner.storage.tracking.store import DIRECTORY_TAG, Store


@pytest.mark.parametrize(
    "uri",
    [
        "sqlite:///{}/t.db?timeout=30",
        "sqlite+pysqlite:///{}/t.db",
        "sqlite:///{}/a%20b%3F.db?timeout=1&check_same_thread=false",
        "sqlite:///file:{}/t.db?uri=true&cache=private",
        "sqlite:///t.db",
    ],
)
def test_the_file_is_the_one_that_sqlalchemy_opens(uri, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sqlalchemy.create_engine(uri.format(tmp_path), poolclass=sqlalchemy.NullPool).connect().close()
    assert [Store(tmp_path, uri.format(tmp_path)).database] == list(tmp_path.iterdir())


@given(st.text("a %3F?#@:é", min_size=1, max_size=8))
def test_any_output_root_has_an_address(tmp_path_factory, name):
    path = tmp_path_factory.getbasetemp() / name / "mlflow.db"
    assert sqlite.file_of(sqlite.uri_of(path)) == path


@pytest.mark.parametrize(
    "uri", ["sqlite://", "sqlite:///:memory:", "sqlite:///file:t?mode=memory&uri=true", "sqlite://host/t.db"]
)
def test_an_address_without_a_file_is_refused(uri, tmp_path):
    with pytest.raises(ConfigError, match="Give sqlite:///"):
        Store(tmp_path, uri).check()


def test_an_address_with_options_makes_one_store_in_which_clean_sees_the_run(run, root, tmp_path):
    uri = f"sqlite:///{tmp_path}/t.db?timeout=30"
    result = run(*FEINT, f"tracking.uri={uri}", config_dir=EXAMPLES)
    assert {path.name for path in tmp_path.iterdir()} <= {"t.db", "t.db.lock"}
    assert run_directories(Store(root, uri)) == {result.mlflow_run_id: result.directory}


def test_only_a_damaged_file_is_called_damaged(tmp_path):
    (tmp_path / "mlflow.db").write_text("no database" * 100)
    with pytest.raises(ConfigError, match="Its file is damaged"):
        client(tmp_path)
    with pytest.raises(ConfigError, match="Remove that cause"):
        Store(tmp_path, f"sqlite:///{tmp_path}/mlflow.db/inside/t.db").client()


def test_every_page_of_a_search_is_read(tmp_path):
    store, mlflow = Store(tmp_path, None), client(tmp_path)
    made = {mlflow.create_run("0", tags={DIRECTORY_TAG: "x"}).info.run_id for _ in range(5)}
    found = store.all_pages(lambda page_token: mlflow.search_runs(["0"], max_results=2, page_token=page_token))
    assert {run.info.run_id for run in found} == made


def test_the_ui_is_told_the_experiment_of_the_latest_run(tmp_path):
    store = Store(tmp_path, None)
    assert store.latest_experiment_id() == "0"
    older, newer = (store.client().create_experiment(name, tmp_path.as_uri()) for name in ("older", "newer"))
    for experiment, started in ((newer, 1000), (older, 2000)):
        store.client().create_run(experiment, started)
    assert store.latest_experiment_id() == older
