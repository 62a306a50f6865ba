"""The one gate that decides which of the code that a stored folder names may run."""
