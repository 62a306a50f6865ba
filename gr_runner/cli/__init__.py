"""The command line. `main` is the entry point, and `parser` lists the commands with their arguments."""
