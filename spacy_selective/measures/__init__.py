"""Metrics of selective prediction and their intervals, as pure functions of arrays."""
