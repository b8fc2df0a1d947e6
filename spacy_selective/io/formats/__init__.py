"""Containers, such as CSV or JSON: each gives rows, whatever they hold."""
