"""Reading run folders: their settings, metrics, queries and episodes."""
