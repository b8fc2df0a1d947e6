"""Fine-tuning, and its settings."""
