"""One of several exclusive labels for a text or a pair."""
