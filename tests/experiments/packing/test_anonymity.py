import ast
import gzip
import io
import subprocess
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gr_runner.experiments.packing.anonymity import Anonymity
from gr_runner.experiments.packing.config_folder import with_paths_replaced


def anonymity_of(user, project="/srv/lab/project", hidden=(), allowed=()):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOGNAME", user)
        record = {"config_dir": str(project), "config": {"output_root": "/srv/lab/out"}}
        return Anonymity([record], ["node-17.cluster.example"], hidden, allowed)


@pytest.fixture(scope="module")
def anonymity():
    return anonymity_of("quokka", hidden=["Some Institute"], allowed=["/tmp/cache"])


@pytest.mark.parametrize(
    "line",
    [
        "class QuokkaNet:",
        "name = 'quokka_2'",
        "open('/home/other/w.npy')",
        r"open('C:\\Users\\other')",
        "path: file:///srv/lab/project/a",
        "host = 'node-17'",
        "mail someone@example.org",
        "at some institute",
    ],
)
def test_a_trace_is_found_with_its_line(anonymity, line):
    (finding,) = anonymity.findings("a.py", f"x = 1\n{line}\n".encode())
    assert finding.startswith("a.py, line 2: ")


def test_ordinary_code_and_allowed_texts_are_no_trace(anonymity):
    text = "#!/usr/bin/env python\n- override /env: map\nx = a / b @ self.w\nf'{top}/tmp/x'\n'/tmp/cache'\n@@..@@.\n"
    assert list(anonymity.findings("a.py", text.encode())) == []


@pytest.mark.parametrize("user", ["root", "user", "a", "goal", "data", "ubuntu"])
def test_a_common_user_name_is_found_only_in_a_path(user):
    text = f"{user} = load('{user}.csv')\nopen('/home/{user}/x')\n"
    assert list(anonymity_of(user).findings("a.py", text.encode())) == [f"a.py, line 2: /home/{user}/x"]


def test_the_name_of_an_author_whom_the_source_cites_is_a_trace():
    assert list(anonymity_of("geffner").findings("a.py", b"class GeffnerNet:\n")) == ["a.py, line 1: Geffner"]


def test_gits_author_and_remote_are_traces(tmp_path):
    for words in (["init"], ["config", "user.name", "Red Panda"], ["remote", "add", "o", "git@forge:pandas/gr.git"]):
        subprocess.run(["git", "-C", tmp_path, *words], check=True, capture_output=True)
    found = anonymity_of("root", tmp_path).findings("a.txt", b"by Red Panda\nsee https://forge/pandas/gr\n")
    assert list(found) == ["a.txt, line 1: Red Panda", "a.txt, line 2: pandas/gr"]


def test_tables_arrays_and_archives_are_looked_into(anonymity):
    table, arrays, model = io.BytesIO(), io.BytesIO(), io.BytesIO()
    pq.write_table(pa.table({"subject": ["one", "quokka"]}), table)
    np.savez_compressed(arrays, names=np.array(["quokka"]))
    with zipfile.ZipFile(model, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data", '{":serialized:": "L2hvbWUvb3RoZXIveC5weQ=="}')
    files = {"t.parquet": table, "a.npz": arrays, "m.zip": model, "u.txt": io.BytesIO("quokka".encode("utf-16"))}
    assert [line for name, file in files.items() for line in anonymity.findings(name, file.getvalue())] == [
        "t.parquet, column subject: quokka",
        "a.npz/names.npy: quokka",
        "m.zip/data: /home/other/x.py",
        "u.txt: quokka",
    ]
    assert "cannot be checked" in next(anonymity.findings("w.gz", gzip.compress(b"1")))


LINES = ["x = 1  # by quokka", "y = '# quokka'", "# fine", "z = '''\n# /home/quokka/a\n'''", "# /home/quokka/a"]


@given(st.lists(st.sampled_from(LINES), max_size=5))
def test_only_comments_are_ever_emptied(anonymity, lines):
    text = "\n".join(lines)
    changed = anonymity.without_revealing_comments(text, ".py")
    assert ast.dump(ast.parse(changed)) == ast.dump(ast.parse(text))
    assert ("quokka" in changed) == ("'" in text)
    assert changed.count("# fine") == text.count("# fine")


def test_only_whole_paths_and_folders_are_replaced():
    text = "a: /p/m.txt,/p/m.txt.bak\nb: ['/p/m.txt', /q/p/m.txt, /out/runs]"
    replaced = with_paths_replaced(text, {"/p/m.txt": "m", "/out": "outputs"})
    assert replaced == "a: m,/p/m.txt.bak\nb: ['m', /q/p/m.txt, outputs/runs]"
