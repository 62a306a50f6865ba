"""The Parquet dataset of a run: writing, reading, comparing and exporting it."""
