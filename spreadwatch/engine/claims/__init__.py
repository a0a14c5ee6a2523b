"""Claim grouping, fact-check matching, and each thread's rumour probability and status."""
