"""Recognizers that judge a path by shortest-path costs. They train no agent, and need no labels."""
