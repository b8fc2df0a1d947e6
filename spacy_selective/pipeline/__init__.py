"""Provide the spaCy components, their factories and their scorer."""
