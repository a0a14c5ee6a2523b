"""Readers of the Redis state of earlier releases, for its migration."""
