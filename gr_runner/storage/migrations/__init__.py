"""Turns what earlier releases stored into the current form as it is opened, so that no other code knows of versions."""
