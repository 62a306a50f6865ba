"""Named benchmarks: their records, their data, the sweep that each expands to, and its scoreboard."""
