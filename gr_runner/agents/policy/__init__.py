"""A trained policy, acting on raw observations."""
