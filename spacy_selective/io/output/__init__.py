"""Writers of rows, and the checks that an output costs the user nothing."""
