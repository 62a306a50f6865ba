"""A trained policy that acts on raw observations: its preprocessing, its network or Q-table, and its actions."""
