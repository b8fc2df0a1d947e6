"""Errors, the signal table, label matching and safe writes. Needs numpy alone."""
