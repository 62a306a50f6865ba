"""The scoreboard of a benchmark: the figures, the sentences about them, and the four formats."""
