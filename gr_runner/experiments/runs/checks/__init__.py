"""Checks of a planned run that need its models, or the keys that the user typed."""
