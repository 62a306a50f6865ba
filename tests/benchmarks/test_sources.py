"""Obtaining a benchmark's data. Every repository and every server here is the test's own."""

import base64
import contextlib
import functools
import http.server
import json
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import free_port

from gr_runner.benchmarks import sources
from gr_runner.benchmarks.catalogue import benchmark_files, load_benchmark
from gr_runner.benchmarks.git import hashes_in_commit, hashes_on_disk
from gr_runner.benchmarks.record import Benchmark, Part, Repository
from gr_runner.cli.main import main
from gr_runner.errors import UserError
from gr_runner.tools.files import json_digest

FILES = {
    "a/one.csv": b"x\n1\n",
    "a/deep/é [2].csv": b"x\r\n$Id$\n\0",
    "ab/three.csv": b"",
    "b.csv": b"x\n4\n",
    "shared.txt": b"for both\n",
}
PARTS = [Part("a", ["a", "shared.txt"]), Part("b", ["b.csv", "shared.txt"])]
OF_A = {name: content for name, content in FILES.items() if name.startswith(("a/", "shared"))}
OF_BOTH = {**OF_A, "b.csv": FILES["b.csv"]}


def git(folder, *words):
    identity = ["-c", "user.name=Tester", "-c", "user.email=tester@example.invalid", "-c", "core.autocrlf=false"]
    return subprocess.run(["git", *identity, "-C", folder, *words], check=True, capture_output=True, text=True).stdout


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    """A bare repository. The pinned commit is not on its default branch, and is not the tip of its own."""
    work = write(tmp_path_factory.mktemp("origin") / "work", {"README": b"Other things"})
    git(work, "init", "-b", "main")
    git(work, "add", ".")
    git(work, "commit", "-m", "Begin")
    git(work, "checkout", "-b", "data")
    write(work, {**FILES, "video.avi": b"large", ".gitattributes": b"*.csv ident filter=shout\n"})
    (work / "ab/link").symlink_to("../README")
    git(work, "add", ".")
    git(work, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},ab/module")
    git(work, "commit", "-m", "Add the data")
    commit = git(work, "rev-parse", "HEAD").strip()
    git(write(work, {"b.csv": b"later"}), "commit", "-am", "Change the data")
    git(work, "checkout", "main")
    git(work.parent, "clone", "--bare", "--no-hardlinks", "work", "bare")
    return Repository(str(work.parent / "bare"), commit)


@pytest.fixture
def obtain(origin, tmp_path):
    def obtain(parts=PARTS, source=None, repository=origin):
        record = Benchmark(
            "Mine", "Any.", list({part.name: part for part in [*PARTS, *parts]}.values()), repository=repository
        )
        return sources.obtain("mine", record, parts, source and str(source), tmp_path / "outputs", tmp_path / "beside")

    return obtain


@pytest.fixture
def pinned(origin, tmp_path, monkeypatch):
    """Makes the test's benchmark like a built-in one."""
    folder = write(tmp_path / "pinned", FILES)
    table = {path: json_digest(hashes_on_disk(folder / path)) for part in PARTS for path in part.paths}
    (folder / "pinned.json").write_text(json.dumps({origin.commit: table}))
    monkeypatch.setattr(sources, "PINNED_FILE", folder / "pinned.json")


@contextlib.contextmanager
def web_server(folder, password=None):
    """Serves a repository as plain files, and so offers neither a filter nor a single commit."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            expected = password and f"Basic {base64.b64encode(f'me:{password}'.encode()).decode()}"
            if self.headers["Authorization"] == expected:
                return super().do_GET()
            self.send_response(401)
            self.send_header("WWW-Authenticate", "Basic")
            self.end_headers()

        def log_message(self, *words):
            pass

    git(folder, "update-server-info")
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def program(path, script):
    write(path.parent, {path.name: f"#!/bin/sh\n{script}\n".encode()})
    path.chmod(0o755)
    return path


def test_only_the_chosen_parts_are_fetched_and_only_once(obtain, capsys, monkeypatch):
    first = obtain(PARTS[:1])
    assert contents(first.folder) == OF_A
    both = obtain()
    assert contents(both.folder) == OF_BOTH
    assert [line.split()[1] for line in capsys.readouterr().out.splitlines()] == ["2", "1"]
    assert both.digests["a"] == first.digests["a"] != both.digests["b"]
    assert not both.changed and not both.absent
    monkeypatch.setenv("PATH", "")
    assert obtain() == both


@pytest.mark.parametrize("prefix", ["", "file://"])
def test_a_copy_that_lacks_other_files_serves_as_the_source(obtain, origin, tmp_path, prefix):
    copy = shutil.copytree(origin.url, tmp_path / "copy")
    blob = git(copy, "rev-parse", f"{origin.commit}:video.avi").strip()
    (copy / "objects" / blob[:2] / blob[2:]).unlink()
    closed = Repository(f"http://127.0.0.1:{free_port()}/data", origin.commit)
    assert contents(obtain(source=f"{prefix}{copy}", repository=closed).folder) == OF_BOTH
    with pytest.raises(UserError, match="lacks some of its files"):
        obtain([Part("video", ["video.avi"])], copy, closed)


@pytest.mark.parametrize("protocol", ["version=2", "version=0"])
@pytest.mark.parametrize("filters", ["true", "false"])
def test_servers_with_and_without_filters(obtain, origin, tmp_path, monkeypatch, protocol, filters):
    serve = f"GIT_PROTOCOL={protocol} exec git -c uploadpack.allowFilter={filters} upload-pack '{origin.url}'"
    monkeypatch.setenv("GIT_SSH_COMMAND", str(program(tmp_path / "ssh", f"unset GIT_DIR; {serve}")))
    monkeypatch.setenv("GIT_SSH_VARIANT", "simple")
    assert contents(obtain(source="me@127.0.0.1:data.git").folder) == OF_BOTH


def test_the_users_git_settings_change_no_byte_and_run_nothing(obtain, tmp_path, monkeypatch):
    hook = program(tmp_path / "hooks/reference-transaction", f"touch '{tmp_path}/ran'")
    settings = f'[core]\nautocrlf=true\nhooksPath={hook.parent}\n[filter "shout"]\nsmudge={hook}\nrequired=true\n'
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(write(tmp_path, {"config": settings.encode()}) / "config"))
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))
    assert contents(obtain().folder) == OF_BOTH
    assert not (tmp_path / "ran").exists()


def test_links_and_submodules_are_left_out_with_a_warning(obtain, capsys):
    assert [path.name for path in obtain([Part("links", ["ab/"])]).folder.glob("ab/*")] == ["three.csv"]
    assert capsys.readouterr().err.count("a link or a submodule") == 2


def test_paths_may_lie_within_each_other(obtain):
    assert set(contents(obtain([Part("inner", ["a/deep", "./a/one.csv", "a"])]).folder)) == set(OF_A) - {"shared.txt"}
    assert set(contents(obtain([Part("everything", ["."])]).folder)) == {*FILES, "README", "video.avi"}


def test_a_password_is_neither_asked_for_nor_stored_nor_printed(obtain, origin, tmp_path, monkeypatch, capsys):
    settings = f"[credential]\nhelper=store --file {tmp_path}/stored\n"
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(write(tmp_path, {"config": settings.encode()}) / "config"))
    monkeypatch.setenv("GIT_ASKPASS", str(program(tmp_path / "ask", f"touch '{tmp_path}/asked'")))
    with web_server(origin.url, "hunter22") as host:
        for user in ("", "me:hunter23@"):
            with pytest.raises(UserError, match="could not be fetched") as caught:
                obtain(source=f"http://{user}{host}")
            assert "hunter" not in str(caught.value)
        assert contents(obtain(source=f"http://me:hunter22@{host}").folder) == OF_BOTH
    assert "hunter" not in str([capsys.readouterr(), contents(tmp_path)])
    assert not (tmp_path / "asked").exists()


def test_without_a_network_or_without_git_the_message_says_how_to_use_source(obtain, origin, monkeypatch):
    closed = Repository(f"http://127.0.0.1:{free_port()}/data", origin.commit)
    advice = f"clone {closed.url} elsewhere, run `git checkout {origin.commit}`.*--source FOLDER"
    with pytest.raises(UserError, match=f"(?s)could not be fetched.*{advice}"):
        obtain(repository=closed)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UserError, match=f"(?s)not on the PATH.*{advice}"):
        obtain(repository=closed)


def test_mistakes_in_the_source_and_in_the_record_are_explained(obtain, origin, tmp_path):
    for arguments, message in [
        ({"repository": Repository(origin.url, "1" * 40)}, "does not have the commit 1111"),
        ({"repository": Repository(origin.url, "main")}, "Give all 40 digits"),
        ({"repository": Repository("--version", origin.commit)}, "no address of a git repository"),
        ({"source": f"ext::touch {tmp_path}/ran"}, "no address of a git repository"),
        ({"source": "gopher://127.0.0.1/data"}, "not allowed"),
        ({"source": "-x"}, "is no folder of data"),
        ({"source": origin.url, "repository": None}, "has no repository"),
        ({"parts": [Part("typo", ["c.csv"])]}, "has no files at c.csv"),
        ({"parts": [Part("up", ["../a"])]}, "outside the repository"),
        ({"parts": [Part("top", [str(tmp_path)])]}, "outside the repository"),
    ]:
        with pytest.raises(UserError, match=message):
            obtain(**arguments)
    assert not (tmp_path / "ran").exists()


DAMAGE = {
    "edited": lambda files: (files / "a/one.csv").write_bytes(b"x\n2\n"),
    "deleted": lambda files: (files / "a/one.csv").unlink(),
    "added": lambda files: (files / "a/more.csv").touch(),
    "a folder for a file": lambda files: ((files / "b.csv").unlink(), (files / "b.csv").mkdir()),
    "half a list of digests": lambda files: (files.parent / "digests.json").write_text('{"a": '),
    "killed": lambda files: ((files / "b.csv").unlink(), write(files.parent, {".partial-x/output": b"half"})),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_fetched_again(obtain, damage):
    data = obtain()
    DAMAGE[damage](data.folder)
    assert obtain() == data
    assert contents(data.folder) == OF_BOTH
    assert not list(data.folder.parent.glob(".partial-*"))


def test_repairing_the_cache_follows_no_link_out_of_it(obtain, tmp_path):
    folder, own = obtain().folder, write(tmp_path / "own", {"one.csv": b"mine"})
    shutil.rmtree(folder / "a")
    (folder / "a").symlink_to(own)
    assert contents(obtain([Part("one", ["a/one.csv"])]).folder)["a/one.csv"] == FILES["a/one.csv"]
    assert contents(own) == {"one.csv": b"mine"}


def test_pinned_digests_win_over_those_in_the_cache(obtain, pinned):
    folder = write(obtain().folder, {"b.csv": b"forged"})
    (folder.parent / "digests.json").write_text(json.dumps({"b.csv": json_digest(hashes_on_disk(folder / "b.csv"))}))
    assert contents(obtain().folder) == OF_BOTH


def test_two_commands_at_once_fetch_once(obtain, capsys):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(obtain, [PARTS, PARTS])
    assert first == second
    assert capsys.readouterr().out.count("Fetching") == 1


@pytest.mark.parametrize(
    ("files", "changed", "absent"),
    [
        ({**FILES, "a/.DS_Store": b"", "a/._one.csv": b"", "a/__MACOSX/one.csv": b""}, [], []),
        ({**FILES, "a/one.csv": b"x\r\n1\r\n"}, ["a"], []),
        ({**FILES, "a/more.csv": b""}, ["a"], []),
        ({**FILES, "shared.txt": b""}, ["a", "b"], []),
        (OF_A, [], ["b"]),
    ],
)
def test_a_folder_is_read_as_it_is(obtain, pinned, tmp_path, files, changed, absent):
    folder = write(tmp_path / "with: colon", files)
    data = obtain(source=folder)
    assert (data.folder, data.changed, data.absent) == (folder, changed, absent)
    assert contents(folder) == files
    assert not (tmp_path / "outputs").exists()
    assert [name for name, digest in obtain().digests.items() if digest != data.digests[name]] == changed + absent


def test_a_folder_without_the_data_gets_a_hint(obtain, origin, tmp_path):
    with pytest.raises(UserError, match=f"(?s)no files at .*work/a, .*another branch.*git checkout {origin.commit}"):
        obtain(source=Path(origin.url).with_name("work"))
    inner = write(tmp_path / "download/data-main", FILES)
    for folder in (inner.parent, inner / "ab"):
        with pytest.raises(UserError, match=f"Did you mean --source {inner}\\?"):
            obtain(source=folder)


def test_without_a_repository_the_data_lie_beside_the_benchmark_or_are_not_needed(obtain, tmp_path):
    assert list(obtain([Part("made")], repository=None).digests) == ["made"]
    with pytest.raises(UserError, match="Put the data there"):
        obtain(repository=None)
    before = obtain(source=write(tmp_path / "beside", FILES), repository=None)
    write(tmp_path / "beside", {"b.csv": b"edited"})
    after = obtain(repository=None)
    assert (after.folder, after.changed) == (before.folder, [])
    assert [name for name in "ab" if after.digests[name] != before.digests[name]] == ["b"]


def test_clean_and_list_leave_the_cache_alone(obtain, tmp_path, capsys):
    folder, root = obtain().folder, f"output_root={tmp_path / 'outputs'}"
    write(folder, {"other/summary.json": b"\xff", "other/record.json": b'{"format_version": 99}'})
    (tmp_path / "outputs/.running").mkdir()
    before = contents(folder)
    assert main(["clean", "--yes", "--older-than", "0", root]) == main(["list", root]) == 0
    assert "Nothing to delete" in capsys.readouterr().out
    assert contents(folder) == before


NAMES = st.lists(st.sampled_from(["a", "ab", "a b", ".a"]), min_size=1, max_size=3).map("/".join)


@given(st.sets(NAMES), NAMES)
def test_a_path_has_the_same_files_in_a_commit_as_on_a_disk(tmp_path_factory, names, path):
    files = {name: name.encode() for name in names if not any(other.startswith(f"{name}/") for other in names)}
    folder = write(tmp_path_factory.mktemp("files"), files)
    in_commit = {name: hashes_on_disk(folder / name)["."] for name in files}
    assert hashes_in_commit(in_commit, path) == hashes_on_disk(folder / path)


@pytest.mark.parametrize("name", benchmark_files(None))
def test_every_path_of_a_built_in_benchmark_is_pinned(name):
    record = load_benchmark(name, None).record
    known = json.loads(sources.PINNED_FILE.read_bytes()).get(record.repository.commit, {}) if record.repository else {}
    unpinned = [path for part in record.parts for path in part.paths if path not in known]
    assert not unpinned, f"Run: python benchmarks/pin_sources.py {name}"
