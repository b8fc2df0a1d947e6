"""From signals to a probability and a threshold. Needs neither spaCy nor torch."""
