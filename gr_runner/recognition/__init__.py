"""The recognizer protocol, and the methods."""
