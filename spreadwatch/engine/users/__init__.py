"""Each user's counts, links and score."""
