"""Training of a base model."""
