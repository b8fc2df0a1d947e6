"""What a prediction is, when it is right and where it is written. `kinds` lists the tasks."""
