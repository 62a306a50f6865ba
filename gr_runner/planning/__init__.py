"""Shortest paths on grids of cells, and the distances that actors, recognizers and shaped rewards ask for."""
