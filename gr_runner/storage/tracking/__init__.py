"""The only code that talks to MLflow, and its mirrors."""
