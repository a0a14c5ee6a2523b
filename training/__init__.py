"""Training, refreshing and evaluation of models."""
