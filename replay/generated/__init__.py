"""Seeded synthetic incidents in plain English, about a storm over fictional towns."""

from spreadwatch.replay.generated.incident import generate_incident

__all__ = ["generate_incident"]
