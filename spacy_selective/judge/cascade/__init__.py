"""Join calibrated pipelines into one, in which a stage runs only on the rows that reach it."""
