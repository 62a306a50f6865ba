"""Videos and figures."""
