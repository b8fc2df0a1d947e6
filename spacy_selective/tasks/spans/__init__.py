"""Labelled stretches of a text. One is right if a gold span has the same characters and label."""
