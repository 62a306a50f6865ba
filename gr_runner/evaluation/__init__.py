"""Putting a recognizer through a dataset, and judging its answers."""
