"""The JSON files of a run folder: what was asked, and what came of it."""
