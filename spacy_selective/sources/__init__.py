"""Who predicts, and whether it is still what was calibrated. `kinds` lists the sources."""
