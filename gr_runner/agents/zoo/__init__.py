"""Hyperparameter files of the RL Baselines3 Zoo."""
