"""Decides when a claim has an update for the desk, and summarises the claim."""
