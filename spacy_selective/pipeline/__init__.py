"""The spaCy components, their extensions and their scorer."""
