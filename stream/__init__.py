"""The Faust worker and its state in Redis."""
