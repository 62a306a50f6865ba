"""Turning the findings into sentences, tables, charts, CSV and LaTeX."""
