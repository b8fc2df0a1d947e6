"""Compute signals, which are further evidence on a prediction. `kinds` lists them all."""
