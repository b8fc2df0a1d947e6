"""A tiny model on n-grams that learns from a pipeline's answers, and knows when to hand on."""
