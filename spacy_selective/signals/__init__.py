"""What else is known about a prediction. `kinds` lists the signals."""
