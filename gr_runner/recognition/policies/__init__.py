"""Recognizers that train RL agents of their own."""
