"""Reads tables of tracks, which have a row for each point. `tracks.py` lists the steps."""
