"""The GCN's inputs for each user: one module for each feature group, and their table."""
