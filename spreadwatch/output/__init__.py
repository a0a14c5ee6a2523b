"""Output to files and the terminal."""
