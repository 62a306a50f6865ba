"""What a figure holds: its pixels, and the text that is written into it."""

import subprocess
import sys
import warnings

import matplotlib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from mazes import map_file, rooms
from PIL import Image
from scipy import ndimage
from support import ENVIRONMENT, plan, summary

import gr_runner
from gr_runner.cli.main import main
from gr_runner.envs.point_maze import PointMaze
from gr_runner.plotting import drawing, episode
from gr_runner.plotting.belief import Belief, TrueGoal
from gr_runner.plotting.colours import colour
from gr_runner.plotting.drawing import as_array, as_png, literal, panels, styled, thinned
from gr_runner.plotting.figures import draw_visits
from gr_runner.plotting.fonts import families_for, missing_font_warning
from gr_runner.plotting.maps import map_figure
from gr_runner.types import Trajectory

OF_ANOTHER_FONT = "\N{MATHEMATICAL BOLD SCRIPT CAPITAL A}"  # matplotlib's STIX has it, and its DejaVu does not.
OF_NO_FONT = "\N{TANGUT COMPONENT-001}\N{CUNEIFORM SIGN A}\N{SIGNWRITING HAND-FIST INDEX}"


@pytest.fixture
def saved(monkeypatch):
    """The figures of a run with a recognizer that gives no probabilities, by name."""
    figures, names, draw = {}, iter(["paths", "accuracy", "confusion", "belief"]), drawing.as_png

    def keep(figure):
        figures[next(names, "later")] = figure
        return draw(figure)

    for module in (drawing, episode):
        monkeypatch.setattr(module, "as_png", keep)
    return figures


def texts_in(figure):
    return [text.get_text() for text in figure.findobj(Text) if text.get_visible() and text.get_text()]


def colours_of(domain, points, has_labels=True):
    """A function from a place on the map to its colour, and the map's axes."""
    with styled():
        figure, axes = map_figure(domain, np.array(points), (400, 400), has_labels=has_labels)
        picture, to_pixels = as_array(figure, axes)
    return lambda x, y: tuple(picture[tuple(to_pixels(np.array([x, y])).astype(int)[::-1])]), axes


def walks_to(folder, names, steps=6):
    goals = {name: (float(number), 9.0) for number, name in enumerate(names)}
    walks = [Trajectory(np.linspace((0, 0), goal, steps), goal=goal) for goal in goals.values()]
    gr_runner.write_dataset(folder, walks, goals)
    return [f"data.path={folder}", "recognizer=nearest_goal", "observe.modes=[prefix]", "observe.fractions=[0.5]"]


@pytest.mark.parametrize("count", [15, pytest.param(100, marks=pytest.mark.slow)])
def test_many_goals_are_all_named_and_a_change_of_mind_is_marked(count, run, saved, tmp_path):
    place = [*map_file(tmp_path, rooms(0, 7, 4, 0.5)), f"env.random_goals={count}", "env.starts=random"]
    result = run(*place, "actor=switching", "recognizer=nearest_goal", "rollout.episodes=1", "observe.fractions=[0.5]")
    assert not [warning for warning in summary(result.directory)["warnings"] if "drawn" in warning]
    texts = {name: texts_in(figure) for name, figure in saved.items()}
    named = dict(text.split(": ") for text in texts["paths"] if ": [" in text)
    assert list(named) == [str(number + 1) for number in range(count)] and set(named) <= set(texts["paths"])
    assert all(texts["confusion"].count(goal) >= 2 for goal in named.values())
    assert sum(axes.get_legend() is not None for axes in saved["belief"].axes) == min(count, 16)
    assert any("16 of the 100 goals" in text for text in texts["belief"]) == (count == 100)
    assert sum("→" in text for text in texts["belief"]) > 10


@pytest.mark.filterwarnings("error:Glyph")
def test_a_name_is_drawn_in_a_font_that_has_it_or_else_as_the_goals_numbers(run, saved, tmp_path, capsys):
    if not missing_font_warning([OF_NO_FONT]):
        pytest.skip("this machine has fonts for even the rarest scripts")
    result = run(*walks_to(tmp_path / "walks", [OF_ANOTHER_FONT, OF_NO_FONT, "_$x^$"]), "video.episodes=1")
    (warning,) = summary(result.directory)["warnings"]
    assert OF_NO_FONT in warning and "Install a font" in warning
    assert len(list(result.directory.glob("videos/*.webm"))) == 3
    for name in ("paths", "confusion", "belief"):
        assert {OF_ANOTHER_FONT, "[1.0, 9.0]", r" _\$x^\$"} <= set(texts_in(saved[name]))
    assert len(families_for(OF_ANOTHER_FONT)) == 2

    capsys.readouterr()
    assert main(["show", str(result.directory), "--episode", "1", "--out", str(tmp_path / "a.png")]) == 0
    assert "true: [1.0, 9.0]" in texts_in(saved["later"]) and "Install a font" in capsys.readouterr().err


@settings(max_examples=25)
@given(st.text(max_size=20) | st.text("$\\_^{}a", max_size=8))
def test_any_text_is_drawn_as_text_without_boxes(words):
    with styled(), warnings.catch_warnings(action="error"):
        figure = Figure(figsize=(1, 1))
        figure.text(0, 0, f"a{literal(words)}")
        assert as_png(figure).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "anchor, corner", [((1, 1), "upper left"), ((0, 0), "upper right"), ((0.5, 1), "lower center")]
)
def test_a_legend_far_larger_than_its_panel_is_not_cut_off(anchor, corner):
    with styled():
        figure, (axes,) = panels(1, 1, (100, 40))
        lines = axes.plot([[0] * 60, [1] * 60], color="red")
        legend = axes.legend(lines, ["W" * 30] * 60, loc=corner, bbox_to_anchor=anchor, ncols=3)
        picture, to_pixels = as_array(figure, axes)
        for text in legend.get_texts():
            corners = to_pixels(axes.transData.inverted().transform(text.get_window_extent().get_points()))
            assert (corners > 0).all() and (corners < picture.shape[1::-1]).all()
    assert np.argwhere(picture.min(axis=2) < 255)[:, :2].min(axis=0).max() < 12


def test_the_users_matplotlib_settings_neither_apply_nor_change():
    with matplotlib.rc_context({"axes.facecolor": "black", "text.usetex": True}):
        colour_at, _ = colours_of(plan("env=minigrid_lava").domain, [[20.0, 20.0]])
        assert colour_at(15, 15) == (255, 255, 255) and matplotlib.rcParams["axes.facecolor"] == "black"


def test_the_confusion_of_very_many_goals_is_binned(run, saved, tmp_path):
    run(*walks_to(tmp_path / "walks", map(str, range(400)), steps=4), "observe.fractions=[1]")
    shares = saved["confusion"].axes[0].images[0].get_array()
    assert shares.shape == (300, 300) and np.allclose(shares.sum(axis=1), 1)
    assert np.abs(shares.argmax(axis=1) - np.arange(300) * 2 / 3).max() < 2  # Each view ends two thirds of the way.
    assert all(len(axes.lines) < 10 for axes in saved["belief"].axes)


@given(st.integers(1, 1000), st.integers(2, 50))
def test_thinning_keeps_both_ends_and_the_order(count, most):
    kept = thinned(np.arange(count), most)
    assert (len(kept), kept[0], kept[-1]) == (min(count, most), 0, count - 1) and (np.diff(kept) > 0).all()


def test_the_maze_lies_where_its_cells_are_and_paths_outside_it_are_kept():
    domain = plan("env=point_maze_obstacles").domain
    colour_at, axes = colours_of(domain, [[1.0, 1.0], [14.0, -3.0], [np.nan, np.inf]])
    for y, row in enumerate(domain.layout):
        assert [colour_at(x, y)[0] < 128 for x in range(len(row))] == [mark == "#" for mark in row]
    (left, top), (right, bottom), outside = axes.transData.transform([(0, 0), (1, 1), (14, -3)])
    assert right - left == pytest.approx(top - bottom) and axes.bbox.contains(*outside)


class MazeWithAPond(PointMaze):
    def draw_map(self, axes):
        assert isinstance(axes, Axes)
        super().draw_map(axes)
        axes.fill([6, 8, 8, 6], [7, 7, 9, 9], color="#00ffff")


class Logarithmic(PointMaze):
    def draw_map(self, axes):
        axes.set_xscale("log")
        axes.axvspan(10, 100, color="#00ffff")


@pytest.mark.parametrize("has_labels", [True, False])
def test_a_domain_that_overrides_draw_map_gets_axes_and_paths_land_on_its_drawing(has_labels):
    settings = plan("env=point_maze_obstacles").domain.model_dump()
    colour_at, _ = colours_of(MazeWithAPond(**settings), [[1.0, 1.0]], has_labels)
    assert colour_at(6.1, 7.1) == colour_at(7.9, 8.9) == (0, 255, 255) != colour_at(5.8, 8)
    assert colour_at(3, 3) == (76, 82, 92)

    colour_at, axes = colours_of(Logarithmic(**settings), [[1.0, 0], [1000, 5]], has_labels)
    assert [colour_at(x, 2) == (0, 255, 255) for x in (9, 11, 90, 110)] == [False, True, True, False]
    assert all(axes.bbox.contains(*point) for point in axes.transData.transform([(1, 0), (1000, 5)]))


@pytest.mark.parametrize("env", ["parking", "minigrid_lava", "panda_reach"])
def test_draw_map_draws_the_backdrop(env):
    domain, (_, (axes,)) = plan(f"env={env}").domain, panels(1, 1, (300, 300))
    domain.draw_map(axes)
    backdrop = domain.figure_backdrop()
    assert (*axes.get_xlim(), *axes.get_ylim()) == backdrop.extent
    assert len(axes.patches) + len(axes.images) == max(1, len(backdrop.shapes)) and axes.get_aspect() == 1


def test_visits_are_shaded_by_their_count_in_their_own_cells(tmp_path):
    draw_visits(plan("env=point_maze_obstacles").domain, np.array([[1, 1, 1], [8, 6, 1000]]), tmp_path / "visits.png")
    pixels = np.asarray(Image.open(tmp_path / "visits.png"))[:, :480, :3]
    shades = 255 * matplotlib.colormaps["viridis"]([0.0, 1.0])[:, :3]
    rare, common = (np.argwhere((np.abs(pixels - shade) < 1).all(axis=2)) for shade in shades)
    cell = np.ptp(rare, axis=0) + 1
    assert (common.mean(axis=0) - rare.mean(axis=0)) / cell == pytest.approx([5, 7], abs=0.2)


def test_each_view_has_a_tile_with_only_its_own_steps(run, tmp_path):
    result = run(*walks_to(tmp_path / "walks", "ab", steps=11), "observe.fractions=[0.2,1,0.5]")
    pixels = np.asarray(Image.open(result.directory / "figures/views.png"))
    is_dot = (np.abs(pixels - 255 * np.array(colour(3))) < 1).all(axis=2)
    assert [ndimage.label(tile)[1] for tile in np.hsplit(is_dot, 3)] == [2, 5, 10]


def test_matplotlib_is_imported_only_to_draw():
    program = "import sys, gr_runner.evaluation.figures, gr_runner.plotting.video; "
    program += "sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], env=ENVIRONMENT).returncode == 0


def test_no_colour_repeats():
    assert len({colour(index) for index in range(1000)}) == 1000


def test_the_goals_held_are_shown_however_little_they_are_believed():
    weights = np.array([[0.0, 0.5, 0.3, 0.2, 0.0]] * 2)
    belief = Belief(np.array([0, 9]), weights, list("abcde"), [TrueGoal(0, 4, "e"), TrueGoal(5, 0, "a")])
    assert belief.leading(3) == [0, 1, 4] and [belief.true_at(step).label for step in (4, 5)] == ["e", "a"]
