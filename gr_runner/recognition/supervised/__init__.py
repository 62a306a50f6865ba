"""Recognizers that learn from labelled episodes."""
