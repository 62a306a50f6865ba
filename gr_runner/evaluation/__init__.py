"""Scores a dataset's queries with a recognizer, and turns the answers into metrics, files and figures."""
