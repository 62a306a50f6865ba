"""Trains agents: the loop, its two learners, and the parts that they plug into Stable-Baselines3 (SB3)."""
