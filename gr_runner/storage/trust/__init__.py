"""Decides which of the code that a stored folder names may run. Other packages go through `gate.Gate`."""
