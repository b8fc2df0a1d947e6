"""Reproduce the experiments of Varshney, Mishra and Baral (2022)."""
