"""What runs leave on disk and in MLflow: run folders, their records, what made each result, and which code may run."""
