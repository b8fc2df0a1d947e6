"""The HTTP server behind `serve`."""
