"""Reads the files of the RL Baselines3 Zoo, and turns its tuned hyperparameters into our config keys."""
