"""The Gymnasium environments behind the built-in domains."""
