"""Tokenisation, and the extraction of numeric features from a post's text."""
