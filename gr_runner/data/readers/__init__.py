"""Readers for whatever `data.path` and `data.train` may name. `sources.py` chooses among them."""
