"""Retraining of an incident's model on its verdicts so far, and the test for promoting it."""
