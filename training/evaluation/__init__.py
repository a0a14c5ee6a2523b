"""The live measure: each incident is held out, and replayed through the real engine."""
