"""Learning: the loop, its two learners, and what they plug into Stable-Baselines3."""
