"""Who plays the episodes."""
