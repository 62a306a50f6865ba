"""What made a result: the software, the user's code and the files that it read."""
