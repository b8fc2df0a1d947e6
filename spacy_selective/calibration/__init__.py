"""Turn signals into a probability and a decision. This package needs neither spaCy nor torch."""
