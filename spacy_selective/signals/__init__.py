"""Pair Docs, and the feature functions for pairs, texts and spans."""
