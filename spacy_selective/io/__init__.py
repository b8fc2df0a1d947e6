"""Users' files, in and out. `rows` is the one way in."""
