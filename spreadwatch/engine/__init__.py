"""The engine: it turns events into state changes and alerts, and does no I/O."""
