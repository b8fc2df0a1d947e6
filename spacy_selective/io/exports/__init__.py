"""How each tool lays out a record, whatever file holds it. `kinds` lists them.

A shape is a function that gives a row in the plain form, or None if the row is not its tool's.
"""
