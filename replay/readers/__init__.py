"""Readers for the formats of users' files. `registry` lists them."""
