"""Shortest paths on grids of cells, and the distances that actors, recognizers and shaped rewards ask for.

SciPy is imported only inside functions here. It takes 0.2 s to load, and `list` and dry runs do not need it.
"""
