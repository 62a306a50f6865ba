"""What a figure holds, read from it as it is saved."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from mazes import map_file, rooms

from gr_runner.media.belief import Belief, TrueGoal
from gr_runner.media.style import colour


@pytest.fixture
def figures(pictures, monkeypatch):
    saved, savefig = {}, Figure.savefig

    def keep(figure, path, **options):
        saved[path.stem] = figure
        savefig(figure, path, **options)

    monkeypatch.setattr(Figure, "savefig", keep)
    return saved


@pytest.mark.parametrize("count", [15, pytest.param(100, marks=pytest.mark.slow)])
def test_many_goals_are_all_named_and_a_change_of_mind_is_marked(count, run, figures, tmp_path):
    place = [*map_file(tmp_path, rooms(0, 7, 4, 0.5)), f"env.random_goals={count}", "env.starts=random"]
    run(*place, "actor=switching", "recognizer=nearest_goal", "rollout.episodes=1", "observe.fractions=[0.5]")
    assert len(figures["paths"].axes[0].get_legend().get_texts()) == len(figures["paths"].axes[0].texts) == count

    confusion = figures["confusion"]
    FigureCanvasAgg(confusion).draw()
    labels = [*confusion.axes[0].get_xticklabels(), *confusion.axes[0].get_yticklabels()]
    corners = [corner for label in labels for corner in label.get_window_extent().corners()]
    assert len(labels) == 2 * count and all(confusion.bbox.contains(*corner) for corner in corners)

    panels = [axes for axes in figures["belief"].axes if axes.get_visible()]
    assert len(panels) == min(count, 16) and ("16 of the 100 goals" in figures["belief"].get_suptitle()) == (
        count == 100
    )
    for axes in panels:
        assert len(axes.collections[0].get_segments()) + len(axes.get_legend().get_texts()) == count
        assert ("→" in axes.get_title()) == any(line.get_linestyle() == "--" for line in axes.lines)
    assert sum("→" in axes.get_title() for axes in panels) > 10


def test_no_colour_repeats():
    assert len({colour(index) for index in range(1000)}) == 1000


def test_the_goals_held_are_shown_however_little_they_are_believed():
    weights = np.array([[0.0, 0.5, 0.3, 0.2, 0.0]] * 2)
    belief = Belief(np.array([0, 9]), weights, list("abcde"), [TrueGoal(0, 4, "e"), TrueGoal(5, 0, "a")])
    assert belief.leading(3) == [0, 1, 4] and [belief.true_at(step).label for step in (4, 5)] == ["e", "a"]
