"""One run, and the work over many runs: sweeps, searches, reproduction and cleaning."""
