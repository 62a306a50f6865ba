"""The only code that talks to MLflow, TensorBoard and Weights & Biases."""
