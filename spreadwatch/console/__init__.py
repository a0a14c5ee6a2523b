"""The web console: a JSON API over the store, and a page that reads it."""
