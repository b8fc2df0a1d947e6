"""What a pipeline guarantees, how that is certified, and whether it still holds.

`base` has the interface, `kinds` lists the promises, and `certifying` is the one procedure for all.
"""
