"""Readers for episodes that were made elsewhere."""
