"""Models on disk. Each is an entry: a folder that is named by the model's cache key."""
