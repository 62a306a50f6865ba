"""Grouping runs, estimating means and differences, and finding the winner."""
