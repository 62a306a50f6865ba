"""Grouping runs, and estimating means and differences."""
