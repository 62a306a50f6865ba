"""Whether a training's settings can act, judged before any work and without torch."""
