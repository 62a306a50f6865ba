"""Producing a policy: training, caching, resuming and importing."""
