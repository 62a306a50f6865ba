"""The one episode loop, and its noise."""
