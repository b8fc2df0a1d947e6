"""The models that predict, and the checks that they are unchanged. `kinds` lists the sources."""
