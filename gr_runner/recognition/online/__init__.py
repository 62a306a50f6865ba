"""A recognizer that the user loads, asks about single views or steps, and saves."""
