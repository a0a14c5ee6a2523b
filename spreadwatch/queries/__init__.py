"""Read models over an engine or a log."""
