"""Finds copies of one recording, so that a recognizer is never scored on an episode that it learnt from."""
