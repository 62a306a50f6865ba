"""Loading agents, ours and others', without running any code from their files."""
