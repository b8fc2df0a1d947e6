"""Labelled rows in memory: their gold, their groups, and whether they are a random sample."""
