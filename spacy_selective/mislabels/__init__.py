"""Find wrong labels: score each row by the other rows, and turn that into a probability."""
