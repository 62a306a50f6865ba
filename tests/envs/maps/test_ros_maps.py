"""Maps as ROS saves them: an image, and a YAML file that places it."""

import math

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import job_config, plan, refusal
from trials import trial

from gr_runner import UserError
from gr_runner.cli.main import main
from gr_runner.envs.domain import build_domain
from gr_runner.envs.maps.files import read_map
from gr_runner.envs.maps.images import RosMap

WALL, UNKNOWN, FLOOR = 0, 205, 254
PIXELS = np.array([[FLOOR, WALL, UNKNOWN, UNKNOWN], [FLOOR, WALL, WALL, FLOOR], [FLOOR, FLOOR, FLOOR, FLOOR]])
FREE_CENTRES = {(-1.75, 2.25), (-1.75, 1.75), (-0.25, 1.75), *((x, 1.25) for x in (-1.75, -1.25, -0.75, -0.25))}
KEYS = {"image": "lab.pgm", "resolution": 0.5, "origin": [-2, 1, 0], "negate": 0, "free_thresh": 0.196}
GOALS = "env.goals=[[-1.75,2.25],[-0.25,1.75]]"


def ros_map(folder, pixels=PIXELS, **changes):
    Image.fromarray(pixels.astype(np.uint8)).save(folder / "lab.pgm")
    (folder / "lab.yaml").write_text(yaml.safe_dump(KEYS | changes))
    return ["env=map", f"env.map={folder}/lab.yaml"]


def map_of(overrides):
    return build_domain(job_config(*overrides).values["env"], "env").loaded_map


def free_centres(overrides):
    occupancy_map = map_of(overrides)
    return {occupancy_map.centre(cell) for cell in np.argwhere(occupancy_map.grid.free.T).tolist()}


@pytest.mark.parametrize(
    ("pixels", "changes"),
    [
        (PIXELS, {}),
        (255 - PIXELS, {"negate": 1}),
        (PIXELS, {"mode": "trinary", "free_thresh": 0.25}),
        (PIXELS, {"image": "/home/robot/maps/lab.pgm", "resolution": "5e-1", "origin": [-2, 1, "-nan"]}),
        (np.select([PIXELS == FLOOR, PIXELS == UNKNOWN], [140, 120], 0), {"mode": "scale", "free_thresh": 0.5}),
        (np.select([PIXELS == FLOOR, PIXELS == UNKNOWN], [0, 255], 100), {"mode": "raw"}),
    ],
)
def test_the_origin_is_the_bottom_left_corner_and_unknown_cells_are_blocked(pixels, changes, tmp_path):
    assert free_centres(ros_map(tmp_path, pixels, **changes)) == FREE_CENTRES


def test_a_yaw_turns_the_map_around_its_origin(tmp_path):
    turned = {(-2 - (y - 1), 1 + (x + 2)) for x, y in FREE_CENTRES}
    assert free_centres(ros_map(tmp_path, origin=[-2, 1, 1.5708])) == turned


@pytest.mark.parametrize("yaw", [0.1, 0.5, math.pi / 4, -2.0])
def test_a_thin_wall_stays_closed_under_any_yaw(yaw, tmp_path):
    occupancy_map = map_of(ros_map(tmp_path, FLOOR * (1 - np.eye(30)), origin=[0, 0, yaw], resolution=1))
    places = [complex(*place) * np.exp(1j * yaw) for place in ((3, 3), (20, 5), (27, 27))]
    one, same_side, other_side = (occupancy_map.grid.region_of(occupancy_map.cell((z.real, z.imag))) for z in places)
    assert 0 != one == same_side != other_side != 0


def test_figures_and_frames_show_the_image_the_right_way_up(tmp_path):
    overrides = [*ros_map(tmp_path), GOALS, "env.starts=[[-0.75,1.25]]"]
    domain, episode = plan(*overrides).domain, trial(tmp_path, *overrides).data.trajectory(0)
    backdrop = domain.figure_backdrop()
    assert backdrop.extent == (-2, 0, 1, 2.5) and np.array_equal(backdrop.picture[..., 0] > 200, PIXELS == FLOOR)
    frame = next(domain.frames(episode))[1]
    assert frame[300, 300].tolist() == [20, 70, 160] and frame[60, 60].tolist() == [120, 200, 130]


def test_a_run_is_reproduced_without_the_maps_files(run, tmp_path):
    result = run(*ros_map(tmp_path), GOALS, "rollout.episodes=2", "recognizer=cost_difference")
    (tmp_path / "lab.pgm").unlink()
    (tmp_path / "lab.yaml").unlink()
    assert main(["reproduce", str(result.directory)]) == 0


@pytest.mark.parametrize(
    ("changes", "typed", "cause"),
    [
        ({"resolution": 0}, [], "is no ROS map (resolution: input should be greater than 0)"),
        ({"mode": "other"}, [], "mode: input should be 'trinary', 'scale' or 'raw'"),
        ({"image": "gone.pgm"}, [], "names the image gone.pgm"),
        ({}, ["env.resolution=2"], "env.resolution has no effect on a ROS map"),
        ({}, ["env.goals=[[-0.75,2.25]]"], "is on a wall. Positions are [x, y] in the map's frame"),
    ],
)
def test_a_mistake_is_named(changes, typed, cause, tmp_path):
    assert cause in refusal(*ros_map(tmp_path, **changes), *typed)


def test_the_numbers_typed_by_hand_would_mirror_the_map(tmp_path):
    ros_map(tmp_path)
    assert "mirrored" in refusal("env=map", f"env.map={tmp_path}/lab.pgm", "env.origin=[-2,1]", "env.resolution=0.5")


def test_a_bare_image_has_unknown_cells_only_where_it_has_much_of_their_grey(tmp_path):
    ros_map(tmp_path)
    assert np.array_equal(read_map(tmp_path / "lab.pgm"), PIXELS == FLOOR)
    drawing = np.full((10, 10), 255)
    drawing[0, :3] = 0, 150, UNKNOWN
    ros_map(tmp_path, drawing)
    assert np.array_equal(read_map(tmp_path / "lab.pgm"), drawing > 0)


@given(st.integers(0, 90), st.integers(0, 6), st.text("\n\t :-[]&*!.019ex\0", max_size=5))
def test_any_edit_of_the_yaml_file_gives_a_map_or_a_refusal(tmp_path_factory, start, removed, inserted):
    path, text = tmp_path_factory.getbasetemp() / "lab.yaml", yaml.safe_dump(KEYS)
    ros_map(path.parent)
    path.write_text(text[:start] + inserted + text[start + removed :])
    try:
        free, origin = RosMap.read(path).grid(path)
    except UserError as error:
        assert str(path.parent) in str(error)
    else:
        assert free.ndim == 2 and np.isfinite(origin).all()
