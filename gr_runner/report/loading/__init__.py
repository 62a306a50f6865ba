"""Reading run folders for a report."""
