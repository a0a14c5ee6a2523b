"""Delivers alerts and claim updates to Slack or to a webhook."""
