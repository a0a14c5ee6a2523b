"""Runs a whole job, in one process or through Kafka and Redis, with its outputs and console."""
