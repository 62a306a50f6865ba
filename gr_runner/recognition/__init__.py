"""Scoring candidate goals for a partial observation, and judging the scores."""
