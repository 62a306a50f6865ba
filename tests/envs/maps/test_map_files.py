import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import job_config, plan, refusal

from gr_runner import UserError
from gr_runner.envs.maps.files import parse_map, read_map
from gr_runner.envs.maps.scenarios import read_scenarios
from gr_runner.tools.packing import packed, unpacked

FREE = np.array([[1, 1, 0, 1], [0, 1, 1, 1], [1, 1, 0, 0]])
MOVING_AI = "type octile\nheight 3\nwidth 4\nmap\n.G@S\nT...\n..WO\n"
SCENARIOS = b"version 1\n0 a.map 4 3 0 0 1 1 2\n0 a.map 4 3 3 0 0 2 5\n"
LAYOUT = "..#.\n#...\n..##\n"


@pytest.mark.parametrize("text", [MOVING_AI, LAYOUT, "\n  ..x.\n  x...\n  ..~@ \n\n"])
@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_text_maps_are_read_as_they_are_saved(text, encoding, line_end, tmp_path):
    (tmp_path / "a.map").write_bytes(text.replace("\n", line_end).encode(encoding))
    assert np.array_equal(read_map(tmp_path / "a.map"), FREE)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("grey.pgm", (FREE * 205).astype(np.uint8)),
        ("bits.png", FREE.astype(bool)),
        ("deep.png", (FREE * 50_000 + 1000).astype(np.uint16)),
        ("colour.bmp", np.where(FREE[..., None], (250, 240, 200), (0, 0, 160)).astype(np.uint8)),
        ("ink.PNG", np.where(FREE[..., None], (0, 0, 0, 0), (0, 0, 0, 255)).astype(np.uint8)),
    ],
)
def test_dark_pixels_are_blocked(name, pixels, tmp_path):
    Image.fromarray(pixels).save(tmp_path / name)
    assert np.array_equal(read_map(tmp_path / name), FREE)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.map", MOVING_AI[:-5], "says height 3, and 2 rows follow"),
        ("a.map", MOVING_AI.replace("T...", "T.."), "line 6: this row has 3 cells"),
        ("a.map", MOVING_AI.replace("width 4", "width four"), "its header needs"),
        ("a.map", MOVING_AI.replace("height 3", "height 5000"), "1 to 2,048 a side"),
        ("a.txt", "." * 2049, "2,049 × 1 cells"),
        ("a.txt", "..\n.?", "line 2, character 2: '?'"),
        ("a.txt", "# . .\n# . .", "' ' is no part of a map"),
        ("a.txt", "##\n#.", "no room to move"),
        ("a.txt", "\n", "is empty"),
        ("a.png", "not a picture", "cannot be read as an image"),
    ],
)
def test_a_broken_map_is_refused_with_the_cause(name, content, cause, tmp_path):
    (tmp_path / name).write_text(content)
    assert cause in refusal("env=map", f"env.map={tmp_path / name}", "env.random_goals=1")


def test_an_oversized_image_and_a_missing_file_are_refused(tmp_path):
    Image.new("1", (2049, 4), 1).save(tmp_path / "wide.png")
    assert "Scale it down" in refusal("env=map", f"env.map={tmp_path}/wide.png")
    assert "no such file" in refusal("env=map", f"env.map={tmp_path}/none.map")


def test_a_map_may_have_any_name_and_lie_in_the_config_folder(tmp_path):
    (tmp_path / "étage (2)=b.map").write_text(MOVING_AI)
    env = job_config("env=map", "env.map=étage (2)=b.map", config_dir=tmp_path).values["env"]
    assert np.array_equal(unpacked(env["map_cells"]), FREE)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0 a.map 4 3 0 0 2 0 2", "no path leads from the start to the goal in 1 of its 1 problems, as in line 2"),
        ("0 a.map 4 3 9 0 1 1 2", "line 2: the start or the goal lies outside the map"),
        ("0 a.map 8 6 0 0 1 1 2", "is for a map of 8 × 6 cells"),
        ("0 a.map 4 3 0 0 1", "is no scenario"),
        ("0 a.map 4 3 1 1 1 1 0", "every start is its own goal"),
        ("", "holds no scenario"),
    ],
)
def test_a_broken_scenario_is_refused_with_its_line(row, cause, tmp_path):
    (tmp_path / "a.map").write_text(MOVING_AI)
    (tmp_path / "a.scen").write_text(f"version 1\n{row}\n")
    assert cause in refusal("env=map", f"env.scenarios={tmp_path}/a.scen")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_scenarios_without_a_path_are_left_out_and_counted(encoding, tmp_path):
    (tmp_path / "café.map").write_text("type octile\nheight 2\nwidth 6\nmap\n...W..\n...T..\n")
    problems = ["0 0 2 1", "4 0 5 1", "1 0 2 0", "0 0 3 0", "0 0 5 0"]
    lines = ["version 1", *(f"0 café.map 6 2 {problem} 0" for problem in problems)]
    (tmp_path / "a.scen").write_text("\r\n".join(lines), encoding)
    planned = plan("env=map", f"env.scenarios={tmp_path}/a.scen", "recognizer=cost_difference")
    assert planned.goals == [(2, 1), (5, 1), (2, 0)] and "Left out 2 problems" in planned.warnings[0]


@pytest.mark.parametrize(
    "row", ['0,"a b.map",4,3,0,0,1,1,1.41,', "0;a b.map;4;3;0;0;1;1;1,41", "0\ta b.map\t4\t3\t0\t0\t1\t1\t1,41"]
)
def test_a_scenario_file_is_read_as_a_spreadsheet_saves_it(row, tmp_path):
    (tmp_path / "a.scen").write_text(f'"version 1",,,\n{row}\n;;;\n')
    read = read_scenarios(tmp_path / "a.scen")
    assert (read.map_name, read.size, read.rows.tolist()) == ("a b.map", (4, 3), [[0, 0, 1, 1]])


@given(st.integers(0, len(SCENARIOS)), st.integers(0, 6), st.binary(max_size=5))
def test_any_edit_of_a_scenario_file_gives_problems_or_a_refusal(tmp_path_factory, start, removed, inserted):
    path = tmp_path_factory.getbasetemp() / "edited.scen"
    path.write_bytes(SCENARIOS[:start] + inserted + SCENARIOS[start + removed :])
    try:
        rows = read_scenarios(path).rows_for(FREE, "a.map")
    except UserError as error:
        assert str(error).startswith(str(path))
    else:
        assert len(rows) and (rows < (4, 3, 4, 3)).all()


@given(st.integers(0, len(MOVING_AI)), st.integers(0, 6), st.text("\n\r\t .@#S019-mapé\0", max_size=5))
def test_any_edit_of_a_map_gives_a_map_or_a_refusal(start, removed, inserted):
    try:
        cells = parse_map((MOVING_AI[:start] + inserted + MOVING_AI[start + removed :]).splitlines(), "it")
    except UserError as error:
        assert str(error).startswith("it")
    else:
        assert np.array_equal(unpacked(packed(cells)), cells) and cells.ndim == 2
