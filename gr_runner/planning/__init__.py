"""Shortest ways: free cells, the graphs over them, and the lengths that actors, recognizers and rewards ask for."""
