"""Redacts a person from texts, events and logs, and recognises them in later events."""
