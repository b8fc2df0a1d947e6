"""Metrics, intervals, plots and the report. Needs neither spaCy nor torch."""
