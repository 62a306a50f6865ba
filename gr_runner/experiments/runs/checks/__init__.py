"""Checks of a planned run that need its models, its stored episodes or the keys that the user typed."""
