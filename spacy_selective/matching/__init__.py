"""Finding the likely pairs in a list, and grouping those that were accepted."""
