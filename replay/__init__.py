"""Reading of sources, and their replay as an ordered, paced stream of events."""
