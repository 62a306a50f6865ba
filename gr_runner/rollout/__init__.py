"""The one episode loop, its noise, and the partial views of an episode."""
