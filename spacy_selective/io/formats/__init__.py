"""Readers of file formats, such as CSV or JSON. Each yields rows, whatever they hold."""
