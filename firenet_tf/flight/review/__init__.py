"""A user's review of a run: decisions, exclusion zones, the server that takes them, and their export as labels."""
