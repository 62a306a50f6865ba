"""Tables of tracks and of goals, read as people save them."""
