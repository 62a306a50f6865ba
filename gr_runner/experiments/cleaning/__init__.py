"""Finding what is safe to delete under an output root, and deleting it."""
