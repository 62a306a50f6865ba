"""Datasets of episodes: their Parquet files, the observer that cuts views from them, and readers for other formats."""
