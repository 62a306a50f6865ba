"""Occupancy maps: their files, their cells and their pictures."""
