"""One run: its plan, its folder and status, and its steps."""
