"""The `problem/` metrics, which say how hard a run's problem is for any recognizer."""
