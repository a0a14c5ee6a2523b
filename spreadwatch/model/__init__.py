"""A model's metadata and weights, its text features, and the GCN's forward pass."""
