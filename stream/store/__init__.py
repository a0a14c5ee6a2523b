"""The stores of incident state: Redis and in-memory."""
