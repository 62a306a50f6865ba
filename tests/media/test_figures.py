"""What a figure holds: its pixels, and the text that is written into it."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import colormaps
from matplotlib.axes import Axes
from mazes import map_file, rooms
from PIL import Image
from support import ENVIRONMENT, plan, summary

from gr_runner.envs.point_maze import PointMaze
from gr_runner.media import sheet
from gr_runner.media.belief import Belief, TrueGoal
from gr_runner.media.canvas import Canvas, letters
from gr_runner.media.figures import draw_visits
from gr_runner.media.maps import map_plot
from gr_runner.media.plot import Axis, Plot
from gr_runner.media.style import BLACK, BLUES, VIRIDIS, colour, panels, shaded


@pytest.fixture
def texts(monkeypatch):
    """For each figure's name. Text that would be cut off fails."""
    saved, written, write, save = {}, [], Canvas.write, sheet.save

    def note(canvas, words, place, size=15, colour=BLACK, anchor=(0.5, 0.5), upward=False):
        extent = np.array(letters(words, size, upward).size)
        corner = place - anchor * extent
        assert not words or ((corner >= -1).all() and (corner + extent <= np.add(canvas.image.size, 1)).all()), words
        written.append(words)
        write(canvas, words, place, size, colour, anchor, upward)

    def keep(figure, path):
        saved[path.stem] = written.copy()
        written.clear()
        save(figure, path)

    monkeypatch.setattr(Canvas, "write", note)
    monkeypatch.setattr(sheet, "save", keep)
    return saved


def colour_at(plot, x, y):
    return plot.image.getpixel(tuple(plot.at([x], [y])[0].astype(int).tolist()))


def ink(image):
    return 1 - np.asarray(image.convert("L")) / 255


@pytest.mark.parametrize("count", [15, pytest.param(100, marks=pytest.mark.slow)])
def test_many_goals_are_all_named_and_a_change_of_mind_is_marked(count, run, texts, tmp_path):
    place = [*map_file(tmp_path, rooms(0, 7, 4, 0.5)), f"env.random_goals={count}", "env.starts=random"]
    result = run(*place, "actor=switching", "recognizer=nearest_goal", "rollout.episodes=1", "observe.fractions=[0.5]")
    assert not [warning for warning in summary(result.directory)["warnings"] if "drawn" in warning]
    named = dict(text.split(": ") for text in texts["paths"] if ": [" in text)
    assert list(named) == [str(number + 1) for number in range(count)] and set(named) <= set(texts["paths"])
    assert all(texts["confusion"].count(goal) >= 2 for goal in named.values())
    assert texts["belief"].count("step") == min(count, 16)
    assert any("16 of the 100 goals" in text for text in texts["belief"]) == (count == 100)
    assert sum("→" in text for text in texts["belief"]) > 10


@pytest.mark.parametrize("points", [2, 6000])
def test_a_line_has_its_place_and_width_however_many_points_it_has(points):
    canvas = Canvas(sheet.blank(100, 40))
    canvas.stroke([np.linspace((10, 20.25), (90, 20.25), points)], BLACK, 3)
    across = ink(canvas.image)[:, 50]
    assert across.sum() == pytest.approx(3, abs=0.3)
    assert np.average(np.arange(40) + 0.5, weights=across) == pytest.approx(20.25, abs=0.2)


@pytest.mark.parametrize("copies", [1, 6000])
def test_a_dot_has_its_place_and_size_and_one_outside_is_left_out(copies):
    canvas = Canvas(sheet.blank(60, 40))
    canvas.dots(np.array([(30.0, 10.0), (np.nan, 5), (1e300, 5)] * copies), BLACK, 8)
    rows, columns = np.indices((40, 60)) + 0.5
    assert ink(canvas.image).sum() == pytest.approx(np.pi * 4**2, rel=0.05)
    assert [np.average(at, weights=ink(canvas.image)) for at in (columns, rows)] == pytest.approx([30, 10], abs=0.2)


def test_a_line_breaks_where_a_point_is_no_number():
    canvas = Canvas(sheet.blank(100, 20))
    canvas.stroke([np.array([(0, 10), (30, 10), (np.nan, 10), (70, 10), (100, 10), (np.inf, 0)])], BLACK, 3)
    assert ink(canvas.image)[10, [15, 50, 85]].tolist() == [1, 0, 1]


@given(st.floats(-1e12, 1e12), st.floats(0, 1e12), st.integers(-15, 0), st.booleans(), st.booleans())
def test_ticks_say_their_values_and_stay_apart(low, span, power, is_whole, is_across):
    ends = np.array([low, low + span]) * 10.0**power
    axis = Axis.around(ends.round() if is_whole else ends, is_whole=is_whole)
    ticks = axis.marks(400, is_across)
    assert ticks and len({label for _, label in ticks}) == len(ticks)
    for value, label in ticks:
        assert float(label.replace("−", "-")) == pytest.approx(value, abs=(axis.stop - axis.start) / 1000)
        assert not is_whole or value == round(value)
    places = [400 * (value - axis.start) / (axis.stop - axis.start) for value, _ in ticks]
    assert all(-1 < place < 401 for place in places)
    assert (np.diff(places) > max(letters(label, axis.size).size[not is_across] for _, label in ticks)).all()


@given(st.text(max_size=200))
def test_any_title_fits_above_its_plot(title):
    plot = Plot.framed(200, 50, Axis(0, 1), Axis(0, 1))
    assert plot.titled(title).width == plot.image.width


def test_the_maze_lies_where_its_cells_are_and_paths_outside_it_are_kept():
    domain = plan("env=point_maze_obstacles").domain
    plot = map_plot(domain, np.array([[1.0, 1.0], [14.0, -3.0]]), 400, 400)
    for y, row in enumerate(domain.layout):
        assert [colour_at(plot, x, y)[0] < 128 for x in range(len(row))] == [mark == "#" for mark in row]
    (left, top), (right, bottom) = plot.at([0, 1], [0, 1])
    assert right - left == pytest.approx(bottom - top) and plot.holds(plot.at([14], [-3])).all()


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
    plot = map_plot(MazeWithAPond(**settings), np.ones((1, 2)), 300, 300, has_labels)
    assert colour_at(plot, 6.1, 7.1) == colour_at(plot, 7.9, 8.9) == (0, 255, 255) != colour_at(plot, 5.8, 8)
    assert colour_at(plot, 3, 3) == (76, 82, 92)

    plot = map_plot(Logarithmic(**settings), np.array([[1.0, 0], [1000, 5]]), 300, 300, has_labels)
    assert [colour_at(plot, x, 2) == (0, 255, 255) for x in (9, 11, 90, 110)] == [False, True, True, False]
    assert plot.holds(plot.at([1, 1000], [0, 5])).all()


@pytest.mark.parametrize("env", ["parking", "minigrid_lava", "panda_reach"])
def test_draw_map_gives_matplotlib_the_same_map(env):
    domain, (_, ((axes,),)) = plan(f"env={env}").domain, panels(1, 1, 3, 3)
    domain.draw_map(axes)
    backdrop = domain.figure_backdrop()
    assert (*axes.get_xlim(), *axes.get_ylim()) == backdrop.extent
    assert len(axes.patches) + len(axes.images) == max(1, len(backdrop.shapes)) and axes.get_aspect() == 1


def test_visits_are_shaded_by_their_count_in_their_own_cells(tmp_path):
    draw_visits(plan("env=point_maze_obstacles").domain, np.array([[1, 1, 1], [8, 6, 1000]]), tmp_path / "visits.png")
    pixels = np.asarray(Image.open(tmp_path / "visits.png"))[:, :480]
    rare, common = (np.argwhere((pixels == shade).all(axis=2)) for shade in shaded(np.array([0, 1]), VIRIDIS))
    cell = np.ptp(rare, axis=0) + 1
    assert (common.mean(axis=0) - rare.mean(axis=0)) / cell == pytest.approx([5, 7], abs=0.2)


def test_the_colours_are_those_that_matplotlib_gives_reports():
    assert np.allclose([colour(index) for index in range(10)], colormaps["tab10"].colors)
    shares = np.linspace(0, 1, 9)
    for scale, name in ((BLUES, "Blues"), (VIRIDIS, "viridis")):
        assert np.abs(shaded(shares, scale) - 255 * colormaps[name](shares)[:, :3]).max() < 4


def test_a_run_s_figures_need_no_matplotlib():
    program = "import sys, gr_runner.scoring.figures, gr_runner.media.video; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], env=ENVIRONMENT).returncode == 0


def test_no_colour_repeats():
    assert len({colour(index) for index in range(1000)}) == 1000


def test_the_goals_held_are_shown_however_little_they_are_believed():
    weights = np.array([[0.0, 0.5, 0.3, 0.2, 0.0]] * 2)
    belief = Belief(np.array([0, 9]), weights, list("abcde"), [TrueGoal(0, 4, "e"), TrueGoal(5, 0, "a")])
    assert belief.leading(3) == [0, 1, 4] and [belief.true_at(step).label for step in (4, 5)] == ["e", "a"]
