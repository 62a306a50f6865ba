import errno
import json
import math
import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import COMMAND, cli

from gr_runner.tools.files import write_json
from gr_runner.tools.space import DiskFullError, writing_to

MAP = ["env=map", "env.map='S....\n.....'", "env.goals=[[4,0],[2,1]]", "rollout.episodes=1", "video.episodes=0"]
TEXTS = st.sampled_from(["NaN", '"Infinity', "\\", '\\" NaN']) | st.text(max_size=5)


def refuse_constant(name):
    raise AssertionError(f"{name} is no JSON")


@given(st.dictionaries(TEXTS, TEXTS | st.floats()))
def test_json_is_strict_and_keeps_every_text_and_infinity(tmp_path_factory, content):
    write_json(path := tmp_path_factory.getbasetemp() / "strict.json", content)
    expected = {key: None if isinstance(item, float) and math.isnan(item) else item for key, item in content.items()}
    assert json.loads(path.read_text(), parse_constant=refuse_constant) == expected


def test_a_file_is_replaced_once_its_reader_lets_go(tmp_path, monkeypatch):
    """As on Windows, where an open file cannot be replaced."""
    refusals, replace = [PermissionError(errno.EACCES, "Access is denied")] * 2, os.replace

    def replace_on_windows(source, target):
        if refusals:
            raise refusals.pop()
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_on_windows)
    write_json(tmp_path / "trial.json", {"state": "done"})
    assert [json.loads(path.read_text()) for path in tmp_path.iterdir()] == [{"state": "done"}]


@pytest.mark.parametrize(("number", "cause"), [(errno.ENOSPC, "is full"), (errno.EFBIG, "its file system")])
def test_a_lack_of_room_is_found_behind_a_librarys_own_error(number, cause, tmp_path):
    with pytest.raises(DiskFullError, match=cause) as caught, writing_to(tmp_path):
        try:
            raise OSError(number, os.strerror(number))
        except OSError as error:
            raise RuntimeError("could not save") from error
    assert str(tmp_path) in str(caught.value)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no ulimit.")
@pytest.mark.parametrize(
    ("kibibytes", "place"), [(1, "runs"), (40, "runs"), pytest.param(700, "mlflow.db", marks=pytest.mark.slow)]
)
def test_a_limit_on_file_size_is_named_with_the_place(kibibytes, place, tmp_path):
    limited = ["bash", "-c", f'ulimit -f {kibibytes} && exec "$@"', "bash", *COMMAND, *MAP]
    code, output = cli(f"output_root={tmp_path}", command=limited)
    assert code == 1 and f"A file at {tmp_path / place}" in output, output
    assert f"{kibibytes * 1024:,} bytes that `ulimit -f` allows" in output and "Traceback" not in output
