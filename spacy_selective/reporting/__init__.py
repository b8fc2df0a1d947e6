"""Typed results, their sentences, and the plots and pages. Needs neither spaCy nor torch."""
