"""How each annotation tool lays out a record, whatever file holds it.

A shape is a function that turns one tool's record into a plain row, and returns None for any other
record. `kinds.py` lists them.
"""
