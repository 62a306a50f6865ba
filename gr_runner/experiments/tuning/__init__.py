"""A search for the best values of an agent's or a recognizer's keys."""
