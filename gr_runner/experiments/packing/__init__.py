"""`gr-runner pack`: a small zip of a run or a sweep for double-blind review, which names neither author nor machine."""
