import itertools
import math
import subprocess
import sys

import networkx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from gr_runner.planning.grid import OccupancyGrid
from gr_runner.planning.pairs import PairDistances
from gr_runner.planning.paths import Lattice


@st.composite
def floors(draw, largest=12):
    shape = draw(st.tuples(st.integers(1, largest), st.integers(1, largest)))
    free = np.random.default_rng(draw(st.integers(0, 10**6))).random(shape) > draw(st.sampled_from([0, 0.2, 0.4]))
    free[0, 0] = True
    return free


@given(floors())
def test_a_field_equals_an_independent_search_that_cuts_no_corner(free):
    graph, cells = networkx.Graph(), set(map(tuple, np.argwhere(free).tolist()))
    graph.add_nodes_from(cells)
    for (y, x), (down, right) in itertools.product(cells, [(0, 1), (1, 0), (1, 1), (1, -1)]):
        if {(y + down, x), (y, x + right), (y + down, x + right)} <= cells:
            graph.add_edge((y, x), (y + down, x + right), weight=math.hypot(down, right))
    expected = np.full(free.shape, np.inf)
    for cell, length in networkx.single_source_dijkstra_path_length(graph, (0, 0)).items():
        expected[cell] = length
    np.testing.assert_allclose(Lattice(free).field(0), expected)


@pytest.mark.parametrize(("reach", "excess"), [(1, 0.083), (2, 0.028), (3, 0.0131)])
def test_longer_moves_come_closer_to_the_straight_line_and_jump_no_wall(reach, excess):
    free = np.ones((40, 40), bool)
    ratios = Lattice(free, reach).field(0).ravel()[1:] / np.hypot(*np.indices(free.shape)).ravel()[1:]
    assert ratios.min() > 1 - 1e-9 and ratios.max() < 1 + excess
    np.fill_diagonal(free[::-1], False)  # Its cells touch only at their corners.
    assert Lattice(free, reach).field(0)[-1, -1] == np.inf


@settings(max_examples=25)
@given(floors(largest=30))
def test_the_distance_of_any_pair_equals_the_field(free):
    grid, pairs, cells = OccupancyGrid(free), PairDistances(free), np.argwhere(free.T)
    for target in cells[:: max(1, len(cells) // 7)]:
        expected = grid.lattice().field(grid.node(target))[cells[:, 1], cells[:, 0]]
        np.testing.assert_allclose(pairs.between(cells, np.broadcast_to(target, cells.shape)), expected, rtol=1e-5)


def test_a_point_in_a_wall_or_outside_goes_to_the_nearest_free_cell():
    grid = OccupancyGrid(np.array([[False, False, True], [True, False, False]]))
    assert grid.nearest_free(np.array([[2.4, 0.2], [0.1, -0.2], [9.0, -7.0]])).tolist() == [[2, 0], [0, 1], [2, 0]]


@pytest.mark.parametrize("seed", range(5))
def test_small_grids_get_the_regions_that_scipy_finds(seed):
    free = np.random.default_rng(seed).random((9, 14)) < 0.55
    assert np.array_equal(OccupancyGrid(free).regions, ndimage.label(free)[0])


def test_the_goals_of_a_small_maze_are_checked_without_loading_scipy():
    code = """
import sys
import gr_runner.envs.point_maze
from gr_runner.envs.maps.layout import parse_layout
parse_layout(("####", "#S.#", "####")).starts.check_goal((2, 1))
sys.exit("scipy" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
