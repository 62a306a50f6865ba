"""What is seen of an episode: which steps, and through what sensors."""
