"""A recognizer that the user passes as a Python object: its copies, its identity, and the source that a run saves."""
